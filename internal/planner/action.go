package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
)

// An Action is what the operator asks of single members, as the verb for a message.
type Action string

// The actions.
const (
	RestartMember Action = "restart"
	// ReplaceMember has a member join afresh.
	ReplaceMember Action = "replace"
	// DrainMember keeps a member stopped until ResumeMember.
	DrainMember  Action = "drain"
	ResumeMember Action = "resume"
)

// covers reports whether this run may start, restart or replace an instance.
func (s State) covers(instance int) bool {
	switch n := s.Instances[instance]; s.Action {
	case "":
		return !n.Drained && !n.Blocked
	case ReplaceMember:
		return n.Chosen
	default:
		return n.Chosen && !n.Drained
	}
}

func (s State) chosen() []int {
	return s.instances(func(_ int, n Instance) bool { return n.Chosen })
}

func (s State) drained(e Entry) bool {
	at := s.InstanceOf(e)
	return at != None && s.Instances[at].Drained
}

// act chooses the next step of an Action. It leaves every other member as it is, whatever the files say of that member.
func (s State) act() Step {
	chosen := s.chosen()
	for _, i := range chosen {
		if n := s.Instances[i]; !n.Reachable {
			return stopWith(change.Unreachable, change.Held, "cannot %s %s: its host is unreachable", s.Action, n.Name)
		}
	}
	if !s.Exists() {
		if step := s.bootstrap(); step.Kind == Stop {
			return step
		}
		return stop(change.Refused, "cluster %s does not exist yet: create it with `"+hint.Apply+"`", s.Name)
	}
	var step Step
	switch at := chosen[0]; {
	case s.Action == ResumeMember && s.Instances[at].Drained:
		return on(Resume, at)
	case s.Action == ReplaceMember && s.Instances[at].Drained && !s.Instances[at].Pending && s.EntryOf(at) != nil:
		// A learner is not uninstalled, which is what ends the drain of any other member that is replaced.
		return on(Resume, at)
	case s.Action == DrainMember && s.Instances[at].isDrained():
		return Step{}
	case !s.Quorum && s.Action == DrainMember && !s.Instances[at].Running:
		return on(Drain, at)
	case !s.Quorum:
		return s.actWithoutQuorum()
	case s.UnsafeLog:
		return Step{Kind: RaftSnapshot}
	case s.Action == DrainMember:
		return s.drain(at)
	case s.Action == ReplaceMember && s.lowers():
		return s.apartFromDowngrade()
	case s.Action == ReplaceMember && s.Downgrade.Complete:
		return Step{Kind: AwaitDowngrade}
	case s.Action == RestartMember:
		step = s.firstOf(s.checkRestart, s.start, s.restartDown, s.roll)
	default:
		step = s.firstOf(s.checkReplace, s.uninstall, s.removeDead, s.start, s.restartMoved, s.finishJoining, s.add, s.replace)
	}
	if failed := slices.IndexFunc(s.Instances, func(n Instance) bool { return n.Chosen && n.Failed }); step.Kind == Done && failed != None {
		return stop(change.Failed, "%s does not start", s.Instances[failed].Name)
	}
	return step
}

// actWithoutQuorum only starts stopped members. A running member may be a part of a quorum that etcdform cannot reach.
func (s State) actWithoutQuorum() Step {
	if s.Action == RestartMember || s.Action == ResumeMember {
		if step := s.startWithoutQuorum(); step.Kind != Stop {
			return step
		}
	}
	if stopped := s.instances(func(_ int, n Instance) bool { return n.startable() && !n.Drained && !n.Damaged }); len(stopped) > 0 {
		return stopWith(change.NoQuorum, change.Held, "the cluster has no quorum, and %s is stopped: start the stopped members with `"+hint.Apply+"`",
			s.Instances[stopped[0]].Name)
	}
	return s.outage()
}

// restartMoved starts a member whose peer URL was changed in the files while the member was stopped.
func (s State) restartMoved() Step {
	if step := s.restartDown(); step.Kind.Restarts() && !s.Instances[step.Instances[0]].Running {
		return step
	}
	return Step{}
}

func (s State) checkRestart() Step {
	one := len(s.chosen()) == 1
	for i, n := range s.Instances {
		switch e := s.EntryOf(i); {
		case !n.Chosen || (n.Drained && !one):
		case n.Drained:
			return stop(change.Refused, "cannot restart %s. %s", n.Name, s.resumeAdvice(n))
		case e == nil || !n.HasData || n.Unmoved || s.rejoins(*e):
			return stop(change.Held, "cannot restart %s: it is not a member with its data in place. Run `"+hint.Apply+"` first", n.Name)
		case n.Lowers && n.Running && !s.mayLower():
			return stop(change.Held, "cannot restart %s: the files lower its version, and its data is not ready for that. "+
				"Begin the downgrade with `"+hint.Apply+"`", n.Name)
		}
	}
	return Step{}
}

// checkReplace refuses to remove a member that could not be added again, or that may have the only correct keys.
func (s State) checkReplace() Step {
	for i, n := range s.Instances {
		e := s.EntryOf(i)
		if s.Action != ReplaceMember || !n.Pending || e == nil || e.Learner || !e.Up {
			continue
		}
		switch others, _ := s.Voters(e.ID); {
		case others == 0:
			return stopWith(change.QuorumAtRisk, change.Refused, "cannot replace %s: it is the only voter, so there is no other copy of the data", n.Name)
		case len(s.Down()) > 0:
			return s.held(change.QuorumAtRisk.Errorf(change.Held,
				"cannot replace %s: %s, and etcd adds no member while a voter is down", n.Name, areDown(s.Down())), downAdvice)
		case s.Corrupt && !e.Diverged:
			return stopWith(change.Corrupt, change.Held,
				"cannot replace %s: the CORRUPT alarm is raised, and this member's keys are not known to be the wrong ones", n.Name)
		}
	}
	return Step{}
}

// isDrained reports whether a drain has been finished.
func (n Instance) isDrained() bool { return n.Drained && !n.Running && !n.Enabled }

func (s State) drain(instance int) Step {
	e := s.EntryOf(instance)
	if e == nil || (!s.Instances[instance].Running && !e.Up) {
		return on(Drain, instance)
	}
	switch m, err := s.MayTakeAway(ToDrain, e.ID); {
	case err != nil && m.Size <= 2 && len(s.Down()) == 0 && !s.Corrupt:
		return stopWith(change.QuorumAtRisk, change.Refused,
			"%w. Only a cluster of three or more can spare a member: add member blocks, and apply", err)
	case err != nil:
		return s.held(err, downAdvice)
	case e.ID == s.Leader:
		return s.transfer()
	}
	return on(Drain, instance)
}

// finishDraining stops a drained member that a killed run left running, or that was started by hand. While the quorum
// needs that member, it stays up.
func (s State) finishDraining() Step {
	for _, i := range s.instances(func(_ int, n Instance) bool { return n.Drained && !n.isDrained() }) {
		if step := s.drain(i); step.Kind != Stop {
			return step
		}
	}
	return Step{}
}

// ResumeCommand ends the drain of a member.
func (s State) ResumeCommand(name string) string { return s.command(hint.Resume, name) }

// ReplaceCommand has a member join afresh.
func (s State) ReplaceCommand(name string) string { return s.command(hint.Replace, name) }

func (s State) command(operation, name string) string {
	if s.OneOfSeveral {
		return operation + " " + name + " " + hint.Cluster + " " + s.Name
	}
	return operation + " " + name
}

func (s State) resumeAdvice(n Instance) string {
	return fmt.Sprintf("%s is drained: run this when its host is ready:\n  %s", n.Name, s.ResumeCommand(n.Name))
}

// resumeAdviceOr is the advice for members that are down: drained ones need only be resumed.
func (s State) resumeAdviceOr(otherwise string) string {
	var advice []string
	for _, n := range s.Instances {
		if n.Drained && !n.Running {
			advice = append(advice, s.resumeAdvice(n))
		}
	}
	return cmp.Or(strings.Join(advice, "\n"), otherwise)
}
