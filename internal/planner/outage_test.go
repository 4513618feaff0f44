package planner

import "testing"

func TestBestSurvivor(t *testing.T) {
	behind := Instance{Name: "behind", ID: 1, Reachable: true, HasData: true, LogTerm: 3, LogIndex: 50}
	for name, c := range map[string]struct {
		edit func(*Instance, *Entry)
		want string
	}{
		"a longer log":                   {func(*Instance, *Entry) {}, "other"},
		"a shorter log of a later term":  {func(n *Instance, _ *Entry) { n.LogTerm, n.LogIndex = 4, 40 }, "other"},
		"a longer log of an earlier one": {func(n *Instance, _ *Entry) { n.LogTerm = 2 }, "behind"},
		"a learner":                      {func(_ *Instance, e *Entry) { e.Learner = true }, "behind"},
		"damaged data":                   {func(n *Instance, _ *Entry) { n.Damaged = true }, "behind"},
		"no data":                        {func(n *Instance, _ *Entry) { n.HasData = false }, "behind"},
		"a former member":                {func(n *Instance, _ *Entry) { n.ID = 9 }, "behind"},
	} {
		other, entry := Instance{Name: "other", ID: 2, Reachable: true, HasData: true, LogTerm: 3, LogIndex: 60}, Entry{ID: 2}
		c.edit(&other, &entry)
		for _, instances := range [][]Instance{{behind, other}, {other, behind}} {
			if got := (State{Instances: instances, Entries: []Entry{{ID: 1}, entry}}).bestSurvivor(); got != c.want {
				t.Errorf("beside %s: got %s, want %s", name, got, c.want)
			}
		}
	}
}
