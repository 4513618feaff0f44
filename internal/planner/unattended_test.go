package planner

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// take refuses any step but a start. Whatever else waits, a stopped member does not.
func TestWithOnlyStartsStoppedMembersStart(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := rapid.SampledFrom(phasedChanges).Draw(t, "change").begin(t)
		for range rapid.IntRange(0, 3).Draw(t, "edits") {
			w.edit()
		}
		w.harm()
		stopped := rapid.SampledFrom(w.machines).Draw(t, "stopped")
		stopped.running, w.noDisruption, w.onlyStarts = false, true, true
		end := w.run(nil, func() {})
		held := w.lowering || w.unsafeLog || !stopped.data || !stopped.declared || stopped.desiredURL != stopped.runURL || w.goal != w.stage
		w.require(stopped.running || held, "%+v was not started: %v", *stopped, end.Err)
		for range rapid.IntRange(1, 3).Draw(t, "failures") {
			w.fail()
		}
		w.run(nil, func() {})
	})
}

func TestADefragmentationCostsNoQuorumAndSparesTheLeader(t *testing.T) {
	explore(t, func(t *rapid.T) {
		w := troubledWorld(t)
		if rapid.Bool().Draw(t, "with a cut") {
			w.cut(w.machines[0])
		}
		var due []uint64
		for _, m := range w.members {
			if rapid.Bool().Draw(t, "due") {
				due = append(due, m.id)
			}
		}
		for range 100 {
			state := w.listOnly()
			state.Cuts = w.visibleCuts()
			size, up := w.count()
			switch step := state.NextDefragment(due); step.Kind {
			case Done:
				w.require(len(state.Entries) == 0 || !slices.ContainsFunc(due, func(id uint64) bool { return !w.member(id).learner }), "%v are left", due)
				return
			case Stop:
				w.require(up < size || len(state.Cuts) > 0, "a healthy cluster is held: %v", step.Err)
				return
			case TransferLeadership:
				w.require(up == size, "leadership moves with %d of %d voters up", up, size)
				w.take(step)
			default:
				w.require(up == size, "a member is defragmented with %d of %d voters up", up, size)
				w.require(step.Member != w.leader || size == 1, "the leader is defragmented")
				w.require(slices.Contains(due, step.Member), "member %d is not due", step.Member)
				due = slices.DeleteFunc(due, func(id uint64) bool { return id == step.Member })
			}
			w.crashLate()
		}
		t.Fatal("the steps do not end")
	})
}
