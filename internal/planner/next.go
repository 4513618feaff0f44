// Package planner chooses every step that can cost a vote or a connection. It is pure: facts go in, and a step comes out.
package planner

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
)

// Kind is what a step does.
type Kind int

// The kinds of step.
const (
	// Done means that nothing is left to do.
	Done Kind = iota
	// Stop means that nothing more can safely be done; Err says why.
	Stop
	// Bootstrap starts the declared instances together as a new cluster.
	Bootstrap
	// Start starts stopped instances together, on their data.
	Start
	Snapshot
	// TransferLeadership makes the leader Member.
	TransferLeadership
	// Restart also updates the member's peer URL where that changes.
	Restart
	AwaitVersion
	AddLearner
	// Join starts an empty instance as the member that the cluster awaits.
	Join
	Promote
	// Remove takes Member off the list.
	Remove
	// Uninstall stops an instance that is off the list, and renames its data.
	Uninstall
	// RaftSnapshot has every voter take one, so that no start replays the log so far.
	RaftSnapshot
	// Drain marks an instance as drained, and stops it.
	Drain
	// Resume takes that mark away.
	Resume
	// TakeOver is Restart for an instance that another tool runs, and disarms that tool.
	TakeOver
	// MoveData is Restart with a copy of the data to other directories in between.
	MoveData
	// ReissueClients gives the managed clients the new CA, and certificates from it. ReissueMembers follows it.
	ReissueClients
	ReissueMembers
	// DropOldCA takes the old CAs out of the files that the members load. FinishRotation deletes their keys.
	DropOldCA
	FinishRotation
	// RestartAll restarts instances in turn, and does not wait for one to serve before the next.
	RestartAll
	// Revoke adds certificates to the list on every host that answers.
	Revoke
	EnableDowngrade
	// AwaitDowngrade waits for the members to convert their data or, once they have all restarted, for the downgrade to end.
	AwaitDowngrade
	CancelDowngrade
	// Defragment is chosen only by NextDefragment.
	Defragment
)

// Restarts reports whether the step stops one member and starts it again.
func (k Kind) Restarts() bool { return k == Restart || k == TakeOver || k == MoveData }

// Step is one thing to do before observing again.
type Step struct {
	Kind Kind
	// Instances index State.Instances.
	Instances []int
	Member    uint64
	Err       error
}

func on(kind Kind, instances ...int) Step { return Step{Kind: kind, Instances: instances} }

// Disrupts reports whether the step takes a member away, changes the membership or the version, or can shut a client out.
func (step Step) Disrupts() bool {
	return step.Kind.Restarts() || slices.Contains([]Kind{
		TransferLeadership, AddLearner, Join, Promote, Remove, Uninstall, Drain, ReissueMembers, DropOldCA, RestartAll, EnableDowngrade,
	}, step.Kind)
}

func stop(class change.Class, format string, args ...any) Step {
	return stopWith("", class, format, args...)
}

func stopWith(code change.Code, class change.Class, format string, args ...any) Step {
	return Step{Kind: Stop, Err: code.Errorf(class, format, args...)}
}

// Next chooses the next step. It never chooses one that gives up a quorum,
// except for the restart of a member in a healthy cluster of one or two, and for RestartAll.
func Next(s State) Step {
	var step Step
	if s.Action != "" {
		step = s.act()
	} else {
		step = s.converge()
	}
	if s.OnlyStarts {
		return s.onlyStart(step)
	}
	// The snapshot belongs to the upgrade or the takeover that follows it.
	if !s.NoDisruption || (!step.Disrupts() && step.Kind != Snapshot) {
		return step
	}
	if start := s.firstOf(s.start); s.Quorum && start.Kind != Done {
		return start
	}
	return Step{Kind: Stop, Err: ErrDeferred}
}

// onlyStart replaces any step but a start. Stopped members do not wait for the steps that would have come before theirs.
func (s State) onlyStart(step Step) Step {
	switch step.Kind {
	case Done, Stop, Start, AwaitVersion:
		return step
	case Bootstrap:
		return Step{Kind: Stop, Err: ErrDeferred}
	}
	start := s.startWithoutQuorum()
	if s.Quorum {
		start = s.firstOf(s.start)
	}
	if start.Kind == Start {
		return start
	}
	return Step{Kind: Stop, Err: ErrDeferred}
}

// ErrDeferred ends a run with NoDisruption or OnlyStarts whose next step is left to another run.
var ErrDeferred = change.NeedsDisruption.Errorf(change.Waiting, "the next step would disrupt the cluster")

// converge chooses the next step of an apply.
func (s State) converge() Step {
	switch expired := s.restartExpired(); {
	case !s.Exists():
		return s.bootstrap()
	case expired.Kind != Done:
		return expired
	case s.Revocation.Pending:
		return Step{Kind: Revoke}
	case !s.Quorum:
		return s.startWithoutQuorum()
	case s.UnsafeLog:
		return Step{Kind: RaftSnapshot}
	}
	// Repairs come first, then growth, which tries new settings on a learner, and
	// only then whatever takes a healthy member away. A cluster is taken over before its membership changes.
	// A change in phases goes on to its next one last, when it has only the members that stay.
	step := s.firstOf(s.checkDowngrade, s.uninstall, s.removeDead, s.start, s.endDowngrade, s.restartDown, s.finishJoining, s.takeOver,
		s.beginDowngrade, s.add, s.replace, s.awaitMove, s.roll, s.removeLive, s.finishDraining, s.rotate, s.awaitStage)
	switch {
	case step.Kind != Done:
		return step
	case s.Some(func(n Instance) bool { return n.Failed }):
		return stop(change.Failed, "all other changes are made, but a member does not start")
	case s.VersionLags:
		return Step{Kind: AwaitVersion}
	}
	return Step{}
}

// firstOf returns the step of the first rule that has one.
func (s State) firstOf(rules ...func() Step) Step {
	for _, rule := range rules {
		step := rule()
		if step.Kind == Done {
			continue
		}
		if err := s.checkLinks(step); err != nil {
			return Step{Kind: Stop, Err: err}
		}
		if !s.Snapshotted && s.needsSnapshot(step) {
			return Step{Kind: Snapshot}
		}
		return step
	}
	return Step{}
}

func (s State) needsSnapshot(step Step) bool {
	switch step.Kind {
	case TakeOver, EnableDowngrade:
		return true
	case Restart, MoveData, AddLearner:
		return s.Instances[step.Instances[0]].Upgrades
	}
	return false
}

func (s State) first(kind Kind, condition func(int, Instance) bool) Step {
	for i, n := range s.Instances {
		if s.covers(i) && condition(i, n) {
			return on(kind, i)
		}
	}
	return Step{}
}

func (s State) uninstall() Step {
	return s.first(Uninstall, func(i int, n Instance) bool {
		return n.Reachable && s.EntryOf(i) == nil && (n.HasData || n.Running || (n.Present && !n.Declared))
	})
}

func (s State) start() Step {
	stopped := s.instances(func(i int, n Instance) bool {
		// A member with a new peer URL or owner needs a restart instead, unless a downgrade would delay that restart.
		e := s.EntryOf(i)
		return n.Declared && s.covers(i) && n.startable() && e != nil && ((!n.Foreign && e.HasURL(n.PeerURL)) || (n.Lowers && !n.Disarmed))
	})
	if len(stopped) > 0 {
		return on(Start, stopped...)
	}
	return Step{}
}

func (s State) finishJoining() Step {
	for i, n := range s.Instances {
		switch e := s.EntryOf(i); {
		case !n.Declared || !n.Reachable || !s.covers(i) || e == nil || (n.Unmoved && !n.HasData):
		case !n.HasData && !e.Joined:
			return on(Join, i)
		case e.Learner:
			return Step{Kind: Promote, Instances: []int{i}, Member: e.ID}
		}
	}
	return Step{}
}

func (s State) add() Step {
	step := s.first(AddLearner, func(i int, n Instance) bool { return n.Declared && n.Reachable && s.EntryOf(i) == nil })
	if step.Kind == Done || s.defersJoining() || (s.Rotation.Phase == TrustBoth && s.Rotation.OldKeyMissing && !s.AllTrustNew()) {
		// Without the old CA's key, a new member's certificate would be from a CA that not all members trust yet.
		return Step{}
	}
	n := s.Instances[step.Instances[0]]
	for _, e := range s.Entries {
		switch {
		case e.HasURL(n.PeerURL) && s.leaving(e):
			return s.remove(e)
		case e.HasURL(n.PeerURL):
			return stop(change.Held, "%s cannot be added while member %s has its peer URL %s: "+
				"give it another peer_port, or first change that member in an apply of its own", n.Name, e.Name, n.PeerURL)
		case e.Learner:
			return stop(change.Held, "%s cannot be added while %s is a learner: bring that member's host back, or remove the member, "+
				"which takes apply "+hint.Prune+" if it was added by hand", n.Name, e.Name)
		}
	}
	if down := s.Down(); len(down) > 0 {
		return stop(change.Held, "%s cannot be added while a voter is down (%s). %s", n.Name, strings.Join(down, ", "),
			s.resumeAdviceOr("Bring it back, or remove its member block if it is gone for good"))
	}
	return step
}
