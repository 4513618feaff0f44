package planner

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
)

func (s State) needsRestart(i int, n Instance) bool {
	if !n.Declared || !n.HasData || n.Failed || n.Unmoved || !s.covers(i) || (n.Lowers && !s.mayLower()) {
		return false
	}
	if s.Action == RestartMember {
		return n.Pending
	}
	return n.Stale || (n.Foreign && (n.Disarmed || !n.Running)) || !s.EntryOf(i).HasURL(n.PeerURL)
}

// held is the Stop for a member that may not be taken away.
func (s State) held(err error, advice string) Step {
	if change.CodeOf(err) == change.QuorumAtRisk {
		err = fmt.Errorf("%w. %s", err, s.resumeAdviceOr(advice))
	}
	return Step{Kind: Stop, Err: err}
}

const downAdvice = "Bring back each member that is down, or remove its member block"

// restartDown also asks MayTakeAway, because the quorum may depend on a member that only seems down.
func (s State) restartDown() Step {
	step := s.first(Restart, func(i int, n Instance) bool {
		if !s.needsRestart(i, n) {
			return false
		}
		e := s.EntryOf(i)
		_, err := s.MayTakeAway(ToRestart, e.ID)
		return err == nil && (e.Learner || !e.Up)
	})
	if step.Kind == Done {
		return step
	}
	return s.restart(step.Instances[0])
}

func (s State) restart(instance int) Step {
	switch n := s.Instances[instance]; {
	case n.Foreign:
		return on(TakeOver, instance)
	case n.Relocates:
		return on(MoveData, instance)
	}
	return on(Restart, instance)
}

func (s State) takeOver() Step {
	return s.rollOf(s.instances(func(i int, n Instance) bool { return n.Foreign && s.needsRestart(i, n) }))
}

func (s State) roll() Step { return s.rollOf(s.instances(s.needsRestart)) }

func (s State) rollOf(pending []int) Step {
	if len(pending) == 0 {
		return Step{}
	}
	SortForRoll(pending, func(i int) (bool, bool) { return s.role(*s.EntryOf(i)) })
	n, e, why := s.Instances[pending[0]], s.EntryOf(pending[0]), ToRestart
	if n.NextMinor {
		why = ToUpgrade
	} else if n.Lowers {
		why = ToDowngrade
	}
	switch m, err := s.MayTakeAway(why, e.ID); {
	case err != nil:
		return s.held(err, downAdvice)
	case e.ID == s.Leader && m.Size > 1 && ((!n.Upgrades && !n.Foreign) || s.Snapshotted):
		return s.transfer()
	}
	return s.restart(pending[0])
}

func (s State) role(e Entry) (up, leads bool) { return e.Up, e.ID == s.Leader }

// ErrUnmoved is replaced by the caller with the instance's own advice on how to move its data.
var ErrUnmoved = change.Refuse("the data has to be moved by hand")

// awaitMove asks the operator to stop a member only when etcdform itself would.
func (s State) awaitMove() (step Step) {
	for _, i := range s.instances(func(i int, n Instance) bool { return n.Unmoved && s.covers(i) && s.EntryOf(i) != nil }) {
		_, err := s.MayTakeAway(ToRestart, s.EntryOf(i).ID)
		if err == nil {
			return Step{Kind: Stop, Instances: []int{i}, Err: ErrUnmoved}
		} else if step.Kind == Done {
			const advice = "Bring back each member that is down, before you move any data"
			step = s.held(err, advice)
		}
	}
	return step
}

// removeDead comes early, since etcd adds no member while a voter is down.
func (s State) removeDead() Step {
	for _, e := range s.Entries {
		if (s.leaving(e) || s.rejoins(e)) && (e.Learner || !e.Up) {
			return s.remove(e)
		}
	}
	return Step{}
}

func (s State) replace() Step {
	if at := slices.IndexFunc(s.Entries, s.rejoins); at != None && !s.defersJoining() {
		return s.remove(s.Entries[at])
	}
	return Step{}
}

func (s State) removeLive() Step {
	leaving := slices.DeleteFunc(slices.Clone(s.Entries), func(e Entry) bool { return !s.leaving(e) })
	if len(leaving) == 0 {
		return Step{}
	}
	SortForRoll(leaving, s.role)
	if lost := s.instances(func(_ int, n Instance) bool { return n.Declared && !n.Reachable }); len(lost) > 0 {
		return stopWith(change.Unreachable, change.Held, "cannot remove %s: the host of %s is unreachable", leaving[0].Name, s.Instances[lost[0]].Name)
	}
	return s.remove(leaving[0])
}

func (s State) remove(e Entry) Step {
	switch m, err := s.MayTakeAway(ToRemove, e.ID); {
	case err != nil && m.Size == 0:
		return stopWith(change.DataMissing, change.Held,
			"%s is the only member and still runs, but its data is gone from the disk. Do not stop it. First %s", e.Name, s.SaveAdvice())
	case err != nil:
		return s.held(err, downAdvice)
	case e.ID == s.Leader && e.Up:
		return s.transfer()
	}
	return Step{Kind: Remove, Member: e.ID}
}
