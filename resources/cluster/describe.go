package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// foresee returns a step as the plan shows it, with a Do that only looks again.
func (o *observation) foresee(before State, step Step) change.Change {
	return change.Change{
		Summary:  o.describe(before, step),
		Diff:     o.diff(step),
		Disrupts: !slices.Contains([]Kind{Found, Start, Snapshot, RaftSnapshot, AwaitVersion}, step.Kind),
		Replans:  true,
		Founds:   step.Kind == Found,
		Do:       lookAgain,
	}
}

// describe is a step's line in the plan. before is the state that it starts from.
func (o *observation) describe(before State, step Step) string {
	var labels []string
	for _, i := range step.Nodes {
		labels = append(labels, o.nodes[i].label())
	}
	who := strings.Join(labels, ", ")
	var e Entry
	if at := slices.IndexFunc(before.Entries, func(e Entry) bool { return e.ID == step.Member }); at != none {
		e = before.Entries[at]
	}
	switch step.Kind {
	case Found:
		return "found the cluster with " + who
	case Start:
		return "start " + who
	case Snapshot:
		n := o.snapshotKeeper()
		return fmt.Sprintf("save a snapshot in %s on %s", n.snapshotDir(), n.site.Name())
	case RaftSnapshot:
		return "make every member take a Raft snapshot, so that it can restart"
	case MoveLeader:
		return "hand leadership to " + o.nameOf(before, e)
	case Restart:
		return o.describeRestart(before, step.Nodes[0])
	case AwaitVersion:
		return "wait for the cluster to adopt its members' version"
	case AddLearner:
		return "add " + who + " as a learner"
	case Join:
		return "start " + who + " as a new member"
	case Promote:
		return "promote " + who + " to a voter"
	case Remove:
		size, up := before.voters(e.ID)
		return fmt.Sprintf("remove member %s%s %s", o.nameOf(before, e), before.whyRemoved(e), margin(up, size))
	}
	return "retire " + who + ", setting its data aside"
}

func (s State) whyRemoved(e Entry) string {
	switch {
	case e.Learner && s.rejoins(e) && s.Nodes[s.nodeOf(e)].PeerURL != e.PeerURL:
		return ", a learner whose peer URL changes"
	case e.Learner && !e.Served:
		return ", a learner that never joined"
	case e.Learner:
		return ", a learner"
	case s.wiped(e):
		return ", which has lost its data"
	case e.Voteless:
		return ", which has no vote"
	case !e.Up:
		return ", which is down"
	}
	return ""
}

func (o *observation) nameOf(s State, e Entry) string {
	if at := s.nodeOf(e); at != none {
		return o.nodes[at].label()
	}
	return e.Name + " at " + e.PeerURL
}

func margin(up, size int) string {
	return fmt.Sprintf("(%d of %d voters stay up, %d needed)", up, size, quorumOf(size))
}

func (o *observation) describeRestart(before State, at int) string {
	n, e := o.nodes[at], before.entryOf(at)
	why := n.stale
	if has := n.Version(); has != nil && *has != n.want.Version {
		why = fmt.Sprintf("etcd %s to %s", has, n.want.Version)
	} else if url := before.Nodes[at].PeerURL; e.PeerURL != url || why == "" {
		why = "its peer URL becomes " + url
	}
	size, _ := before.voters(0)
	_, others := before.voters(e.ID)
	cost := margin(others, size)
	if others < quorumOf(size) {
		cost = fmt.Sprintf("(a cluster of %d pauses meanwhile)", size)
	}
	return fmt.Sprintf("restart %s: %s %s", n.label(), why, cost)
}

func (o *observation) diff(step Step) string {
	var diff strings.Builder
	for _, i := range step.Nodes {
		if n := o.nodes[i]; n.wanted != nil && (step.Kind == Restart || step.Kind == Found || step.Kind == Join || (step.Kind == Start && !o.keepsDefinition(i))) {
			diff.WriteString(n.RestartDiff(n.want.Service, n.define))
		}
	}
	return diff.String()
}
