package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// found creates a cluster only where nothing shows that there is one.
func (s State) found() Step {
	wiped := s.some(func(n Node) bool { return n.Served || (n.ID != 0 && !n.Founding) })
	begun := s.some(func(n Node) bool { return n.Founding })
	retired := s.some(func(n Node) bool { return n.Retired })
	switch {
	case s.Blind && wiped && !retired:
		return stop(change.Refused, "no host that answers has the cluster's data, so an unreachable one may have the only copy. Bring that host back. Only if it is lost for good, restore a backup with `etcdform snapshot restore --file FILE`")
	case s.Blind:
		return stop(change.Refused, "a declared host is unreachable and may hold this cluster's data, so nothing is created. Make it reachable, or remove its block")
	case s.Refound:
	case s.AnswersElsewhere || (!wiped && !begun && (retired || len(s.Elsewhere) > 0)):
		return s.moved()
	case wiped || (s.Known && !begun):
		return stop(change.Refused, "the cluster has existed, but no host has its data. If the disks are not mounted, mount them. Otherwise restore a backup with `etcdform snapshot restore --file FILE`, or create an empty cluster with --refound %s", s.Name)
	}
	return on(Found, s.nodes(func(_ int, n Node) bool { return n.Wanted })...)
}

// moved answers files that are older than the cluster's last move.
func (s State) moved() Step {
	where := "other hosts"
	if len(s.Elsewhere) > 0 {
		where = strings.Join(s.Elsewhere, ", ")
	}
	text := fmt.Sprintf("cluster %s exists, and has moved to %s, so these files are out of date. Use the newer files, or declare the members on their present hosts", s.Name, where)
	if !s.AnswersElsewhere {
		text += fmt.Sprintf(".\nOnly if that cluster is gone for good, restore a backup with `etcdform snapshot restore --file FILE`, or create an empty cluster with --refound %s", s.Name)
	}
	return stop(change.Refused, "%s", text)
}

// recover does what needs no quorum, and may bring one.
func (s State) recover() Step {
	if stopped := s.nodes(func(_ int, n Node) bool { return n.startable() }); len(stopped) > 0 {
		return on(Start, stopped...)
	}
	for _, e := range s.Entries {
		at := s.nodeOf(e)
		if at == none || !s.Nodes[at].Wanted {
			continue
		}
		switch n := s.Nodes[at]; {
		case n.Founding && !n.HasData && !n.Served && !e.Served:
			return on(Join, at)
		case n.Moved && n.HasData && !n.Failed && !n.Unmoved && n.PeerURL == e.PeerURL:
			// Its peers already dial the new URL.
			return on(Restart, at)
		}
	}
	return s.outage()
}

// outage says why there is nothing to do without a quorum. Only a voter that answers can show that there is none, and
// only then is there any word of a restore.
func (s State) outage() Step {
	var size, possible int
	var survivors, unreachable []string
	for _, e := range s.Entries {
		if e.Learner {
			continue
		}
		size++
		switch at := s.nodeOf(e); {
		case s.lost(e):
			continue
		case at == none || !s.Nodes[at].Seen:
			unreachable = append(unreachable, e.Name)
		case s.Nodes[at].Answers:
			survivors = append(survivors, e.Name)
		}
		possible++
	}
	switch {
	case len(survivors) == 0:
		return s.silence()
	case s.some(func(n Node) bool { return n.SeeksVotes }):
		return stop(change.Refused, "%s is the only voter, but waits for the vote of a member that was removed, because it crashed before it had stored that removal. It cannot recover by itself, so %s", survivors[0], s.rebuildAdvice())
	case possible < quorumOf(size):
		return stop(change.Refused, "only %d of %d members have their data, too few for a quorum. If the other disks are not mounted, mount them. Otherwise %s", possible, size, s.rebuildAdvice())
	case possible-len(unreachable) < quorumOf(size):
		return stop(change.Held, "the cluster has no quorum, as far as %s can tell, because these members are unreachable: %s. Bring them back. Only if they are lost for good, give those members other hosts in the files, %s",
			survivors[0], strings.Join(unreachable, ", "), s.rebuildAdvice())
	}
	return stop(change.Held, "the cluster has no quorum, and no change is safe without one. Enough members have their data, so fix what keeps them from running or from reaching each other, then apply again")
}

// damageOutage is the refusal that awaits a run if the damaged members fail once more, and they are too many.
func (s State) damageOutage() error {
	if !s.Quorum && s.some(func(n Node) bool { return n.Damaged }) && s.some(func(n Node) bool { return n.Answers }) {
		if err := s.outage().Err; change.ClassOf(err) == change.Refused {
			return err
		}
	}
	return nil
}

// silence is an outage in which no voter answers.
func (s State) silence() Step {
	switch {
	case s.some(func(n Node) bool { return n.Running && !n.Answers }):
		return stop(change.Held, "no member answers, so etcdform cannot tell whether the cluster has a quorum, and changes nothing")
	case s.Blind:
		return stop(change.Held, "no voter runs on the hosts that answer, so etcdform cannot tell whether the cluster has a quorum, and changes nothing")
	case !s.some(func(n Node) bool { return n.HasData && !n.Retired && !n.Answers }):
		// A learner or a removed member is all that is left here.
		return s.moved()
	}
	return stop(change.Failed, "no member can start")
}

func (s State) rebuildAdvice() string {
	return fmt.Sprintf("save the data that is left, which is newer than any backup, and rebuild the cluster from it:\n"+
		"  etcdform snapshot save --cluster %s --file survivor.db\n  etcdform snapshot restore --cluster %[1]s --file survivor.db", s.Name)
}

// lost reports whether a member's host was seen, and has no data that the member can start on.
func (s State) lost(e Entry) bool {
	if at := s.nodeOf(e); at != none {
		n := s.Nodes[at]
		return n.Seen && (!n.HasData || n.Damaged)
	}
	return s.some(func(n Node) bool { return n.Seen && n.PeerURL == e.PeerURL })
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

// RemedyFor chooses the least destructive one that works.
func (s State) RemedyFor(node int) Remedy {
	switch n := s.Nodes[node]; {
	case !n.Damaged || !n.Wanted:
	case s.Quorum && s.entryOf(node) != nil && !s.entryOf(node).Learner:
		return Replace
	case !s.Quorum && !s.Blind && !s.AnswersElsewhere && !s.some(func(n Node) bool { return n.HasData && !n.Damaged && !n.Retired }):
		return Rebuild
	}
	return NoRemedy
}

func (s State) some(condition func(Node) bool) bool { return slices.ContainsFunc(s.Nodes, condition) }

// mayBeElecting reports whether there is no quorum although enough members answer.
func (s State) mayBeElecting() bool {
	size, _ := s.voters(0)
	return !s.Quorum && size > 0 && len(s.nodes(func(_ int, n Node) bool { return n.Answers })) >= quorumOf(size)
}
