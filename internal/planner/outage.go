package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
)

// bootstrap creates a cluster only where nothing shows that there is one.
func (s State) bootstrap() Step {
	wiped := s.Some(func(n Instance) bool { return n.RanBefore || (n.ID != 0 && !n.Bootstrapping) })
	begun := s.Some(func(n Instance) bool { return n.Bootstrapping })
	removed := s.Some(func(n Instance) bool { return n.Removed })
	switch {
	case s.HostUnreachable && wiped && !removed:
		return stopWith(change.DataMissing, change.Refused, "no host that answers has the cluster's data, "+
			"so an unreachable one may have the only copy. Bring that host back. "+
			"Only if it is lost for good, restore a backup with `"+hint.Restore+" "+hint.File+" FILE` or "+hint.Latest)
	case s.HostUnreachable:
		return stopWith(change.Unreachable, change.Refused, "a declared host is unreachable and may hold this cluster's data, "+
			"so nothing is created. Make it reachable, or remove its block")
	case s.RecreateEmpty:
	case s.AnswersElsewhere || (!wiped && !begun && (removed || len(s.Elsewhere) > 0)):
		return s.Moved()
	case wiped || (s.Recorded && !begun):
		return stopWith(change.DataMissing, change.Refused, "the cluster has existed, but no host has its data. "+
			"If the disks are not mounted, mount them. Otherwise restore a backup with `"+hint.Restore+" "+hint.File+" FILE` or "+hint.Latest+", "+
			"or create an empty cluster with "+hint.RecreateEmpty+" %s", s.Name)
	case s.Adopts && !begun:
		return stopWith(change.DataMissing, change.Refused, "adopt names a cluster, but no member's host has its data in data_dir. "+
			"If the hosts and the directories are right, and the disks are mounted, "+
			"restore a backup with `"+hint.Restore+" "+hint.File+" FILE` or "+hint.Latest+", "+
			"or remove adopt to create an empty cluster")
	}
	return on(Bootstrap, s.instances(func(_ int, n Instance) bool { return n.Declared })...)
}

// Moved refuses files that are older than the cluster's last move to other hosts.
func (s State) Moved() Step {
	where := "other hosts"
	if len(s.Elsewhere) > 0 {
		where = strings.Join(s.Elsewhere, ", ")
	}
	text := fmt.Sprintf("cluster %s exists, and has moved to %s, so these files are out of date. "+
		"Use the newer files, or declare the members on their present hosts", s.Name, where)
	if !s.AnswersElsewhere {
		text += fmt.Sprintf(".\nOnly if that cluster is gone for good, restore a backup with `"+hint.Restore+" "+hint.File+" FILE` or "+hint.Latest+", "+
			"or create an empty cluster with "+hint.RecreateEmpty+" %s", s.Name)
	}
	return stop(change.Refused, "%s", text)
}

// startWithoutQuorum does what needs no quorum, and may bring one.
func (s State) startWithoutQuorum() Step {
	// Only a member whose owner is disarmed is taken over now. Any other starts under its owner, and is taken over after a snapshot.
	if step := s.first(TakeOver, func(i int, n Instance) bool { return n.startable() && s.covers(i) && n.Disarmed && n.Declared }); step.Kind != Done {
		return step
	}
	if stopped := s.instances(func(i int, n Instance) bool { return n.startable() && s.covers(i) && !n.Disarmed }); len(stopped) > 0 {
		return on(Start, stopped...)
	}
	for _, e := range s.Entries {
		at := s.InstanceOf(e)
		if at == None || !s.Instances[at].Declared || !s.covers(at) {
			continue
		}
		switch n := s.Instances[at]; {
		case n.Bootstrapping && !n.HasData && !n.RanBefore && !e.Joined:
			return on(Join, at)
		case n.Moved && n.HasData && !n.Failed && !n.Unmoved && (!n.Lowers || n.Converted) && e.HasURL(n.PeerURL):
			// Its peers already connect to the new URL.
			return s.restart(at)
		}
	}
	return s.outage()
}

// outage says why there is nothing to do without a quorum. Only a voter that answers can show that the quorum is
// lost, and only then is a restore advised.
func (s State) outage() Step {
	var size, possible int
	var survivors, unreachable []string
	for _, e := range s.Entries {
		if e.Learner {
			continue
		}
		size++
		switch at := s.InstanceOf(e); {
		case s.Lost(e):
			continue
		case at == None || !s.Instances[at].Reachable:
			unreachable = append(unreachable, e.Name)
		case s.Instances[at].Answers:
			survivors = append(survivors, e.Name)
		}
		possible++
	}
	switch resume := s.resumeAdviceOr(""); {
	case resume != "":
		return stopWith(change.NoQuorum, change.Held, "no member serves, and a drained member may be needed for a quorum. %s", resume)
	case len(survivors) == 0:
		return s.silence()
	case s.Some(func(n Instance) bool { return n.SeeksVotes }):
		return stopWith(change.NoQuorum, change.Refused, "%s is the only voter, but waits for the vote of a member that was removed, "+
			"because it crashed before it had stored that removal. It cannot recover by itself, so %s", survivors[0], s.rebuildAdvice())
	case possible < Quorum(size):
		return stopWith(change.DataMissing, change.Refused, "only %d of %d members have their data, too few for a quorum. "+
			"If the other disks are not mounted, mount them. Otherwise %s", possible, size, s.rebuildAdvice())
	case possible-len(unreachable) < Quorum(size):
		return stopWith(change.NoQuorum, change.Held, "the cluster has no quorum, as far as %s can tell, "+
			"because these members are unreachable: %s. Bring them back. "+
			"Only if they are lost for good, give those members other hosts in the files, %s",
			survivors[0], strings.Join(unreachable, ", "), s.rebuildAdvice())
	}
	return stopWith(change.NoQuorum, change.Held, "the cluster has no quorum, and no change is safe without one. "+
		"Enough members have their data, so fix what keeps them from running or from reaching each other, then apply again")
}

// DamageOutage is the refusal that awaits a run if the damaged members fail once more, and they are too many.
func (s State) DamageOutage() error {
	if !s.Quorum && s.Some(func(n Instance) bool { return n.Damaged }) && s.Some(func(n Instance) bool { return n.Answers }) {
		if err := s.outage().Err; change.ClassOf(err) == change.Refused {
			return err
		}
	}
	return nil
}

// LostQuorum is what a run would say of a cluster that lacks too many hosts or disks, while a member answers.
func (s State) LostQuorum() error {
	size, _ := s.Voters(0)
	left := s.instances(func(i int, n Instance) bool {
		e := s.EntryOf(i)
		return n.Reachable && e != nil && !e.Learner && !s.Lost(*e)
	})
	if s.Quorum || len(left) >= Quorum(size) || !s.Some(func(n Instance) bool { return n.Answers && !n.Bootstrapping }) {
		return nil
	}
	return s.outage().Err
}

// silence is an outage in which no voter answers.
func (s State) silence() Step {
	switch {
	case s.Some(func(n Instance) bool { return n.Running && !n.Answers }):
		return stopWith(change.Unreachable, change.Held,
			"no member answers, so etcdform cannot tell whether the cluster has a quorum, and changes nothing")
	case s.HostUnreachable:
		return stopWith(change.Unreachable, change.Held,
			"no voter runs on the hosts that answer, so etcdform cannot tell whether the cluster has a quorum, and changes nothing")
	case !s.Some(func(n Instance) bool { return n.HasData && !n.Removed && !n.Answers }):
		// A learner or a removed member is all that is left here.
		return s.Moved()
	}
	return stop(change.Failed, "no member can start")
}

// rebuildAdvice is for a quorum that is lost for good, beside a member whose data is sound.
func (s State) rebuildAdvice() string {
	return fmt.Sprintf("rebuild the cluster from %s, the survivor with the newest data:\n"+
		"  "+hint.Restore+" "+hint.Cluster+" %s "+hint.FromMember+" %[1]s", s.bestSurvivor(), s.Name)
}

// bestSurvivor names the voter whose log reaches furthest. It prefers data that its member can start on.
func (s State) bestSurvivor() string {
	hasData := func(i int) bool { return s.Instances[i].HasData || s.Instances[i].Answers }
	sound := func(i int) bool { return !s.Instances[i].Damaged }
	votes := func(i int) bool {
		e := s.EntryOf(i)
		return !s.Instances[i].Removed && e != nil && !e.Learner
	}
	all := s.instances(func(int, Instance) bool { return true })
	best := slices.MaxFunc(all, func(a, b int) int {
		for _, preferred := range []func(int) bool{hasData, sound, votes} {
			switch {
			case preferred(a) && !preferred(b):
				return 1
			case preferred(b) && !preferred(a):
				return -1
			}
		}
		x, y := s.Instances[a], s.Instances[b]
		return cmp.Or(cmp.Compare(x.LogTerm, y.LogTerm), cmp.Compare(x.LogIndex, y.LogIndex))
	})
	return s.Instances[best].Name
}

// SaveAdvice is for data that may be unreadable, or that only a process has. Saving tries every member.
func (s State) SaveAdvice() string {
	return fmt.Sprintf("save the data that is left, which is newer than any backup, and rebuild the cluster from it:\n"+
		"  "+hint.Save+" "+hint.Cluster+" %s "+hint.File+" survivor.db\n  "+hint.Restore+" "+hint.Cluster+" %[1]s "+hint.File+" survivor.db", s.Name)
}

// Lost reports whether a member's host is reachable, and has no data that the member can start on.
func (s State) Lost(e Entry) bool {
	if at := s.InstanceOf(e); at != None {
		n := s.Instances[at]
		return n.Reachable && (!n.HasData || n.Damaged)
	}
	return s.Some(func(n Instance) bool { return n.Reachable && e.HasURL(n.PeerURL) })
}

// Remedy is what the operator can do about a damaged member.
type Remedy int

const (
	// NoRemedy is for a member that may be needed as it is.
	NoRemedy Remedy = iota
	// Replace has the member join afresh, which loses nothing while the others have a quorum.
	Replace
	// Rebuild is a restore, for when no member has data that it can start on.
	Rebuild
)

// RemedyFor chooses the least destructive remedy that works.
func (s State) RemedyFor(instance int) Remedy {
	switch n := s.Instances[instance]; {
	case !n.Damaged || !n.Declared:
	case s.Quorum && s.EntryOf(instance) != nil && !s.EntryOf(instance).Learner:
		return Replace
	case !s.Quorum && !s.HostUnreachable && !s.AnswersElsewhere && !s.Some(func(n Instance) bool { return n.HasData && !n.Damaged && !n.Removed }):
		return Rebuild
	}
	return NoRemedy
}

// MayBeElecting reports whether there is no quorum although enough members answer.
func (s State) MayBeElecting() bool {
	size, _ := s.Voters(0)
	return !s.Quorum && size > 0 && len(s.instances(func(_ int, n Instance) bool { return n.Answers })) >= Quorum(size)
}
