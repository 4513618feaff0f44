package planner

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/transport"
)

// phasedChanges each make a healthy world whose files ask for the change. stops is how often that restarts each member.
var phasedChanges = []struct {
	name  string
	stops int
	begin func(*rapid.T) *world
	done  func(*world, *machine) bool
}{
	{"rotation", 2, func(t *rapid.T) *world {
		w := worldWithCA(t)
		w.client = peerTLS{"a", "a"}
		w.rotate()
		return w
	}, func(w *world, m *machine) bool { return !w.rotating && m.runTLS == peerTLS{"b", "b"} }},
	{"revocation", 1, func(t *rapid.T) *world {
		w := healthyWorld(t)
		w.revoking = true
		return w
	}, func(w *world, m *machine) bool { return w.listed && !m.stale }},
	{"https", 3, func(t *rapid.T) *world {
		w := healthyWorld(t)
		w.goal = transport.Secure
		return w
	}, func(_ *world, m *machine) bool { return m.stage == transport.Secure }},
	{"downgrade", 1, func(t *rapid.T) *world {
		w := healthyWorld(t)
		w.lowering = true
		return w
	}, func(w *world, m *machine) bool { return m.older == w.lowering }},
	{"move", 1, func(t *rapid.T) *world {
		w := healthyWorld(t)
		for _, m := range w.machines {
			m.relocates = true
		}
		return w
	}, func(_ *world, m *machine) bool { return !m.relocates }},
}

func TestAChangeInPhasesGoesThroughAsForecast(t *testing.T) {
	explore(t, func(t *rapid.T) {
		c := phasedChanges[rapid.IntRange(0, len(phasedChanges)-1).Draw(t, "change")]
		w := c.begin(t)
		var foreseen []Kind
		w.observe().Forecast(func(_ State, step Step) { foreseen = append(foreseen, step.Kind) })
		end := w.run(nil, func() {})
		w.require(end.Kind == Done, "%s: %v", c.name, end.Err)
		w.require(slices.Equal(foreseen, w.taken), "%s: foreseen %v, taken %v", c.name, foreseen, w.taken)
		w.require(w.transfers <= c.stops && !w.enabled, "%s: leadership moved %d times", c.name, w.transfers)
		for _, m := range w.machines {
			w.require(c.done(w, m) && m.stops == c.stops, "%s: %+v", c.name, *m)
		}
	})
}

// The model fails a step that costs the quorum, splits the voters, shuts the client out, or starts an etcd that is too old.
func TestAChangeInPhasesIsSafeAmidEditsAndFaults(t *testing.T) {
	explore(t, func(t *rapid.T) {
		c := phasedChanges[rapid.IntRange(0, len(phasedChanges)-1).Draw(t, "change")]
		w := c.begin(t)
		w.keepOld = rapid.IntRange(0, 4).Draw(t, "keep") == 0
		revert := func() { w.lowering = false }
		surprises := 4
		surprise := func() {
			if surprises > 0 && rapid.IntRange(0, 3).Draw(t, "surprise") == 0 {
				surprises--
				rapid.SampledFrom([]func(){w.edit, w.fail, w.fail, revert}).Draw(t, "which")()
			}
		}
		surprise()
		if end := w.run(w.crashLate, surprise); end.Kind == Done {
			w.requireConverged()
		}
	})
}

func TestAChangeInPhasesEndsOnceEveryMemberIsBack(t *testing.T) {
	explore(t, func(t *rapid.T) {
		c := phasedChanges[rapid.IntRange(0, len(phasedChanges)-1).Draw(t, "change")]
		w := c.begin(t)
		lost, after := rapid.SampledFrom(w.machines).Draw(t, "lost"), rapid.IntRange(0, 12).Draw(t, "after")
		end := w.run(nil, func() {
			if after--; after == 0 {
				lost.running, lost.reachable = false, false
			}
		})
		w.require(end.Kind == Done || change.ClassOf(end.Err) == change.Held || len(w.machines) == 1, "%s: %v", c.name, end.Err)
		lost.reachable = true
		end = w.run(nil, func() {})
		w.require(end.Kind == Done, "%s: %v", c.name, end.Err)
		for _, m := range w.machines {
			w.require(c.done(w, m), "%s: %+v", c.name, *m)
		}
	})
}

func TestAnExpiredCAIsReplacedInOnePause(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := worldWithCA(t)
		w.rotate()
		w.expired, w.files.issuer = true, "b"
		w.writeFiles()
		end := w.run(nil, func() {})
		w.require(end.Kind == Done && w.taken[0] == RestartAll && !slices.Contains(w.taken[1:], RestartAll), "%v: %v", w.taken, end.Err)
		for _, m := range w.machines {
			w.require(m.runTLS == peerTLS{"b", "b"} && m.stops == 2, "%+v", *m)
		}
	})
}
