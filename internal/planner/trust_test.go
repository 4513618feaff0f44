package planner

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/change"
)

func (w *world) desire(p peerTLS) {
	for _, m := range w.machines {
		m.desiredTLS = p
	}
}

func worldWithCA(t *rapid.T) *world {
	w := healthyWorld(t)
	for _, m := range w.machines {
		m.runTLS = peerTLS{"a", "a"}
	}
	w.desire(peerTLS{"a", "a"})
	return w
}

// The model checks every pair of voters after each step.
func TestNoEditOfTLSSplitsTheVoters(t *testing.T) {
	choices := []peerTLS{{}, {"a", "a"}, {"a", "ab"}, {"b", "ab"}, {"b", "b"}, {"c", "abc"}}
	explore(t, func(t *rapid.T) {
		w := worldWithCA(t)
		edit := func() { w.desire(rapid.SampledFrom(choices).Draw(t, "tls")) }
		for range 3 {
			edit()
			if rapid.Bool().Draw(t, "grows") {
				w.addMachine()
			}
			changesOfMind := 1
			end := w.run(nil, func() {
				if changesOfMind > 0 && rapid.IntRange(0, 5).Draw(t, "change of mind") == 0 {
					changesOfMind--
					edit()
				}
			})
			w.require(end.Kind == Done || change.ClassOf(end.Err) == change.Refused, "stopped: %v", end.Err)
		}
	})
}

func TestACAChangesInThreeApplies(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := worldWithCA(t)
		if len(w.machines) > 1 {
			w.desire(peerTLS{"b", "b"})
			end := w.observe().Forecast(func(_ State, step Step) { w.require(step.Kind != Restart, "a member is restarted first") })
			w.require(change.ClassOf(end.Err) == change.Refused, "a new CA at once ends with %v", end.Err)
		}
		for _, phase := range []peerTLS{{"a", "ab"}, {"b", "ab"}, {"b", "b"}} {
			w.desire(phase)
			end := w.run(nil, func() {})
			w.require(end.Kind == Done, "%v: %v", phase, end.Err)
			for _, m := range w.machines {
				w.require(m.runTLS == phase, "%s has %v, not %v", m.name, m.runTLS, phase)
			}
		}
	})
}

func TestMostCommonCA(t *testing.T) {
	for ids, want := range map[string]string{"": "", "__": "", "a_": "a", "aab": "a", "baa": "a", "ab": "a, tied", "abcc": "c", "aabbc": "a, tied"} {
		var list []string
		for _, id := range ids {
			list = append(list, strings.Trim(string(id), "_"))
		}
		got, tied := MostCommonCA(list)
		if tied {
			got += ", tied"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", ids, got, want)
		}
	}
}

func TestAClusterThatExistsKeepsItsCA(t *testing.T) {
	for facts, want := range map[CAFacts]CAChoice{
		{}:                                      GenerateCA,
		{Stored: "a"}:                           GenerateCA,
		{Stored: "a", HasKey: true, Tied: true}: UseStoredCA,
		{Stored: "a", Given: "b"}:               UseGivenCA,
		{Exists: true}:                          CAMissing,
		{Exists: true, Stored: "a"}:             UseStoredCA,
		{Exists: true, Stored: "a", Tied: true}: CAsDiffer,
		{Exists: true, Stored: "a", Given: "a"}: UseGivenCA,
		{Exists: true, Stored: "a", Given: "b"}: CAChanged,
		{Exists: true, Given: "b"}:              UseGivenCA,
	} {
		if got := facts.Choose(); got != want {
			t.Errorf("%+v: got %d, want %d", facts, got, want)
		}
	}
}
