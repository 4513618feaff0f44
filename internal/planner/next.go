package planner

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// Kind is what a step does.
type Kind int

// The kinds of step.
const (
	// Done means that nothing is left to do.
	Done Kind = iota
	// Stop means that nothing more can safely be done; Err says why.
	Stop
	// Bootstrap starts the wanted nodes together as a new cluster.
	Bootstrap
	// Start starts stopped nodes together, on their data.
	Start
	Snapshot
	// TransferLeadership hands leadership to Member.
	TransferLeadership
	// Restart also updates the member's peer URL where that changes.
	Restart
	AwaitVersion
	AddLearner
	// Join starts an empty node as the member that the cluster awaits.
	Join
	Promote
	// Remove takes Member off the list.
	Remove
	// Uninstall stops a node that is off the list, and sets its data aside.
	Uninstall
	// RaftSnapshot has every voter take one, so that no start replays the log so far.
	RaftSnapshot
)

// Step is one thing to do before looking again.
type Step struct {
	Kind Kind
	// Instances index State.Nodes.
	Instances []int
	Member    uint64
	Err       error
}

func on(kind Kind, instances ...int) Step { return Step{Kind: kind, Instances: instances} }

func stop(class change.Class, format string, args ...any) Step {
	return Step{Kind: Stop, Err: change.Errorf(class, format, args...)}
}

// Next chooses the next step. It never chooses one that gives up a quorum,
// except for the restart of a member in a healthy cluster of one or two.
func Next(s State) Step {
	switch {
	case !s.Exists():
		return s.bootstrap()
	case !s.Quorum:
		return s.recover()
	case s.UnsafeLog:
		return Step{Kind: RaftSnapshot}
	}
	// Repairs come first, then growth, which tries new settings on a learner, and
	// only then whatever takes a healthy member away.
	for _, rule := range []func() Step{s.uninstall, s.removeDead, s.start, s.restartDown, s.finishJoining, s.add, s.replace, s.awaitMove, s.roll, s.removeLive} {
		step := rule()
		if step.Kind == Done {
			continue
		}
		if (step.Kind == Restart || step.Kind == AddLearner) && s.Instances[step.Instances[0]].Upgrades && !s.Snapshotted {
			return Step{Kind: Snapshot}
		}
		return step
	}
	if s.Some(func(n Instance) bool { return n.Failed }) {
		return stop(change.Failed, "all other changes are made, but a member does not start")
	}
	if s.VersionLags {
		return Step{Kind: AwaitVersion}
	}
	return Step{}
}

func (s State) first(kind Kind, condition func(int, Instance) bool) Step {
	if found := s.instances(condition); len(found) > 0 {
		return on(kind, found[0])
	}
	return Step{}
}

func (s State) uninstall() Step {
	return s.first(Uninstall, func(i int, n Instance) bool {
		return n.Reachable && s.EntryOf(i) == nil && (n.HasData || n.Running || (n.Present && !n.Declared))
	})
}

// removeDead costs no vote, and etcd adds no member while a voter is down.
func (s State) removeDead() Step {
	for _, e := range s.Entries {
		if (s.leaving(e) || s.rejoins(e)) && (e.Learner || !e.Up) {
			return Step{Kind: Remove, Member: e.ID}
		}
	}
	return Step{}
}

func (s State) start() Step {
	stopped := s.instances(func(i int, n Instance) bool {
		return n.Declared && n.startable() && s.EntryOf(i).PeerURL == n.PeerURL
	})
	if len(stopped) > 0 {
		return on(Start, stopped...)
	}
	return Step{}
}

func (s State) needsRestart(i int, n Instance) bool {
	return n.Declared && n.HasData && !n.Failed && !n.Unmoved && (n.Stale || s.EntryOf(i).PeerURL != n.PeerURL)
}

func (s State) restartDown() Step {
	return s.first(Restart, func(i int, n Instance) bool {
		if !s.needsRestart(i, n) {
			return false
		}
		// A member that only seems down may be the one that the quorum rests on.
		e := s.EntryOf(i)
		size, _ := s.Voters(0)
		_, others := s.Voters(e.ID)
		return e.Learner || (!e.Up && others >= QuorumOf(size))
	})
}

func (s State) finishJoining() Step {
	for i, n := range s.Instances {
		switch e := s.EntryOf(i); {
		case !n.Declared || !n.Reachable || e == nil || (n.Unmoved && !n.HasData):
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
	if step.Kind == Done {
		return step
	}
	n := s.Instances[step.Instances[0]]
	for _, e := range s.Entries {
		switch {
		case e.PeerURL == n.PeerURL && s.leaving(e):
			return s.remove(e)
		case e.PeerURL == n.PeerURL:
			return stop(change.Held, "%s cannot be added while member %s has its peer URL %s: give it another peer_port, or first change that member in an apply of its own", n.Name, e.Name, e.PeerURL)
		case e.Learner:
			return stop(change.Held, "%s cannot be added while %s is a learner: bring that member's host back, or remove the member, which takes apply --prune if it was added by hand", n.Name, e.Name)
		}
	}
	if down := s.Down(); len(down) > 0 {
		return stop(change.Held, "%s cannot be added while a voter is down (%s): bring it back, or remove its member block if it is gone for good", n.Name, strings.Join(down, ", "))
	}
	return step
}

func (s State) replace() Step {
	if at := slices.IndexFunc(s.Entries, s.rejoins); at != None {
		return s.remove(s.Entries[at])
	}
	return Step{}
}

// ErrUnmoved stands for each node's own words on how to move its data.
var ErrUnmoved = change.Refuse("the data has to be moved by hand")

// awaitMove asks the operator to stop a member only when etcdform itself would.
func (s State) awaitMove() Step {
	unmoved := s.instances(func(i int, n Instance) bool { return n.Unmoved && s.EntryOf(i) != nil })
	if len(unmoved) == 0 {
		return Step{}
	}
	if at := slices.IndexFunc(unmoved, func(i int) bool { return s.canSpare(*s.EntryOf(i)) }); at != None {
		return Step{Kind: Stop, Instances: unmoved[at : at+1], Err: ErrUnmoved}
	}
	return stop(change.Held, "the data of %s cannot be moved while these members are down: %s. Bring them back first", s.Instances[unmoved[0]].Name, strings.Join(s.Down(), ", "))
}

// canSpare reports whether a member may stop. A healthy cluster of one or two has no choice but to pause.
func (s State) canSpare(e Entry) bool {
	size, up := s.Voters(0)
	_, others := s.Voters(e.ID)
	return others >= QuorumOf(size) || (size <= 2 && up == size)
}

// roll takes followers first, so that leadership moves once, to a member that is done.
func (s State) roll() Step {
	pending := s.instances(s.needsRestart)
	if len(pending) == 0 {
		return Step{}
	}
	at := pending[max(0, slices.IndexFunc(pending, func(i int) bool { return s.EntryOf(i).ID != s.Leader }))]
	n, e := s.Instances[at], s.EntryOf(at)
	size, up := s.Voters(0)
	switch down := strings.Join(s.Down(), ", "); {
	case s.Corrupt:
		return holdUnderAlarm(n.Name, "restarted")
	case n.NextMinor && up < size:
		return stop(change.Held, "an upgrade to the next minor needs every member up, and these are down: %s. Bring them back, or remove their member blocks", down)
	case !s.canSpare(*e):
		return stop(change.Held, "%s is not restarted, since that would cost the quorum of %d in %d while these are down: %s. Bring them back, or remove their member blocks", n.Name, QuorumOf(size), size, down)
	case n.Upgrades && !s.Snapshotted:
	case e.ID == s.Leader && size > 1:
		return Step{Kind: TransferLeadership, Member: s.successor()}
	}
	return on(Restart, at)
}

// successor is the best voter to lead: one that stays, and needs no restart.
func (s State) successor() (best uint64) {
	bestRank := 0
	for _, e := range s.Entries {
		if !e.Up || e.Learner || e.ID == s.Leader {
			continue
		}
		rank := 1
		if !s.leaving(e) && !s.rejoins(e) {
			rank = 2
			if n := s.InstanceOf(e); n != None && s.Instances[n].Reachable && !s.needsRestart(n, s.Instances[n]) {
				rank = 3
			}
		}
		if rank > bestRank {
			best, bestRank = e.ID, rank
		}
	}
	return best
}

func (s State) removeLive() Step {
	leaving := slices.DeleteFunc(slices.Clone(s.Entries), func(e Entry) bool { return !s.leaving(e) })
	if len(leaving) == 0 {
		return Step{}
	}
	e := leaving[max(0, slices.IndexFunc(leaving, func(e Entry) bool { return e.ID != s.Leader }))]
	if s.Corrupt {
		return holdUnderAlarm(e.Name, "removed")
	}
	if unseen := s.instances(func(_ int, n Instance) bool { return n.Declared && !n.Reachable }); len(unseen) > 0 {
		return stop(change.Held, "%s is not removed while the host of %s cannot be seen", e.Name, s.Instances[unseen[0]].Name)
	}
	return s.remove(e)
}

// holdUnderAlarm keeps every serving member as it is: it may be the one with the right keys.
func holdUnderAlarm(name, action string) Step {
	return stop(change.Held, "%s is not %s while the CORRUPT alarm is raised", name, action)
}

// remove takes away a voter that is up.
func (s State) remove(e Entry) Step {
	switch size, up := s.Voters(e.ID); {
	case size == 0:
		return stop(change.Held, "%s is the only member and still runs, but its data is gone from the disk. Do not stop it. First %s", e.Name, s.RebuildAdvice())
	case up < QuorumOf(size):
		return stop(change.Held, "%s is not removed, since that would cost the quorum while these are down: %s", e.Name, strings.Join(s.Down(), ", "))
	case e.ID == s.Leader:
		return Step{Kind: TransferLeadership, Member: s.successor()}
	}
	return Step{Kind: Remove, Member: e.ID}
}
