package planner

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func foreignWorld(t *rapid.T) *world {
	w := healthyWorld(t)
	for _, m := range w.machines {
		m.foreign, m.guarded, m.forces = true, false, rapid.IntRange(0, 5).Draw(t, "forces") == 0
	}
	return w
}

// killTakeover is a run that ends inside its next step, if that is a takeover.
func (w *world) killTakeover() {
	if step := Next(w.observe()); step.Kind == TakeOver {
		m := w.machines[step.Instances[0]]
		m.disarmed, m.running = true, m.running && rapid.Bool().Draw(w.t, "still runs")
		w.snapshotted = false
	}
}

func TestATakeoverStopsEachMemberOnceAsForecast(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := foreignWorld(t)
		var foreseen []Kind
		w.observe().Forecast(func(_ State, step Step) { foreseen = append(foreseen, step.Kind) })
		want := append([]Kind{Snapshot}, slices.Repeat([]Kind{TakeOver}, len(w.machines))...)
		if len(w.machines) > 1 {
			want = slices.Insert(want, len(want)-1, TransferLeadership)
		}
		w.require(slices.Equal(foreseen, want), "foreseen: %v", foreseen)

		end := w.run(nil, func() {})
		w.require(end.Kind == Done, "%v", end.Err)
		w.requireConverged()
		for i, m := range w.machines {
			w.require(m.stops == 1 && m.id == uint64(i+1), "%+v", *m)
		}
	})
}

// The model fails a start by an owner that is disarmed, or that has force-new-cluster.
func TestAKilledTakeoverIsFinished(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := foreignWorld(t)
		mishaps := 3
		mishap := func() {
			if mishaps == 0 {
				return
			}
			switch rapid.IntRange(0, 5).Draw(t, "mishap") {
			case 0, 1:
				mishaps--
				w.killTakeover()
			case 2:
				mishaps--
				rapid.SampledFrom(w.machines).Draw(t, "stopped").running = false
			}
		}
		mishap()
		w.run(nil, mishap)
		end := w.run(nil, func() {})
		w.require(end.Kind == Done, "%v", end.Err)
		w.requireConverged()
		for i, m := range w.machines {
			w.require(m.id == uint64(i+1), "%s has lost its ID", m.name)
		}
	})
}

func TestNoTakeoverCostsAQuorum(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := foreignWorld(t)
		w.runAmid(2, 5, w.edit, w.fail, w.killTakeover)
	})
}
