package probe

import "testing"

func TestSpare(t *testing.T) {
	// The first member looks. Upper case serves; v is a voter and l a learner.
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
		if pauses, err := v.Spare(); err != nil {
			got = "no"
		} else if pauses {
			got = "pause"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
}
