package probe

import (
	"testing"

	"github.com/etcdform/etcdform/internal/planner"
)

func TestWhenAServiceMayRestart(t *testing.T) {
	// The first member is the view's own. Upper case serves; v is a voter and l a learner.
	for members, want := range map[string]string{
		"VVV": "yes", "VVv": "no", "vVV": "yes", "vvv": "yes", "V": "pause", "VV": "pause", "Vv": "no",
		"VVVVv": "yes", "VVVvv": "no", "VVvL": "no", "LV": "yes", "vVv": "no",
	} {
		var v View
		for i, kind := range members {
			p := Peer{Self: i == 0, Serves: kind == 'V' || kind == 'L'}
			p.Learner = kind == 'l' || kind == 'L'
			v.Peers = append(v.Peers, p)
		}
		got := "yes"
		if margin, err := v.MayTakeAway(planner.ToRestart, nil); err != nil {
			got = "no"
		} else if margin.Pauses() && v.HasQuorum() {
			got = "pause"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
}
