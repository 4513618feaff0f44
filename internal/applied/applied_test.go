package applied

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func at(minute int) time.Time { return time.Date(2027, 1, 1, 0, minute, 0, 0, time.UTC) }

func TestFollows(t *testing.T) {
	a := Mark{}.Next("a", "", at(10))
	b := a.Next("b", "", at(20))
	destroyed := b.Next("", "", at(30))
	type round struct {
		last    Mark
		files   Files
		follows bool
	}
	for name, rounds := range map[string][]round{
		"no mark yet":             {{Mark{}, Files{"a", at(0)}, true}, {a, Files{"other", at(0)}, false}},
		"an edit, and its revert": {{b, Files{"b", at(0)}, true}, {b, Files{"c", at(0)}, true}, {b, Files{"a", at(0)}, true}},
		"a newer apply, until the files are": {
			{a, Files{"a", at(0)}, true}, {b, Files{"a", at(0)}, false}, {b, Files{"a2", at(50)}, false}, {b, Files{"b", at(0)}, true},
		},
		"a newer apply beside an edit": {{a, Files{"a", at(0)}, true}, {b, Files{"a2", at(50)}, false}},
		"an edit before the start":     {{b, Files{"c", at(21)}, true}},
		"files from before the apply":  {{b, Files{"c", at(19)}, false}},
		"a fresh copy of old files":    {{b, Files{"a", at(50)}, false}},
		"a destroy":                    {{destroyed, Files{"c", at(50)}, false}, {destroyed.Next("b", "", at(60)), Files{"b", at(0)}, true}},
		"only a host with an old mark": {{b, Files{"c", at(21)}, true}, {a, Files{"c", at(21)}, true}, {b, Files{"c", at(21)}, true}},
		"the newer mark is out of reach": {
			{a, Files{"a", at(0)}, true}, {b, Files{"a", at(0)}, false}, {a, Files{"a", at(0)}, false}, {Mark{}, Files{"a", at(0)}, false},
		},
		"a cluster that was made again": {{b, Files{"b", at(0)}, true}, {Mark{}.Next("c", "", at(40)), Files{"b", at(0)}, false}},
	} {
		var f Follower
		for i, r := range rounds {
			if got := f.Follows(r.last, r.files); got != r.follows {
				t.Errorf("%s, round %d: got %t", name, i+1, got)
			}
		}
	}
}

func TestAMarkStaysSmall(t *testing.T) {
	var m Mark
	for i := range 200 {
		m = m.Next(fmt.Sprint(i), "", at(i))
	}
	if again := m.Next("199", "another", at(300)); len(m.Earlier) != remembered || m.Earlier[0] != "198" || again.Serial != 200 {
		t.Errorf("got %+v, and then %+v", m, again)
	}
}

func TestAMarkOfFormat1(t *testing.T) {
	const stored = `{"format":1,"serial":2,"digest":"b","earlier":["a"],"time":"2027-01-01T00:20:00Z","by":"ops on laptop"}`
	if text, err := json.Marshal(Mark{}.Next("a", "", at(10)).Next("b", "ops on laptop", at(20))); err != nil || string(text) != stored {
		t.Errorf("got %s, %v", text, err)
	}
}
