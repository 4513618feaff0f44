package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/planner"
)

// changeFor returns a step as the plan shows it, with a Do that only looks again.
func (o *observation) changeFor(before planner.State, step planner.Step) change.Change {
	return change.Change{
		Summary:  o.describe(before, step),
		Diff:     o.diff(step),
		Disrupts: !slices.Contains([]planner.Kind{planner.Bootstrap, planner.Start, planner.Snapshot, planner.RaftSnapshot, planner.AwaitVersion}, step.Kind),
		Replans:  true,
		Founds:   step.Kind == planner.Bootstrap,
		Do:       observeAgain,
	}
}

// describe is a step's line in the plan. before is the state that it starts from.
func (o *observation) describe(before planner.State, step planner.Step) string {
	var labels []string
	for _, i := range step.Instances {
		labels = append(labels, o.instances[i].Label())
	}
	who := strings.Join(labels, ", ")
	e := before.Entry(step.Member)
	switch step.Kind {
	case planner.Bootstrap:
		return "create a new cluster with " + who
	case planner.Start:
		return "start " + who
	case planner.Snapshot:
		n := o.snapshotKeeper()
		return fmt.Sprintf("save a snapshot in %s on %s", n.snapshotDir(), n.site.Name())
	case planner.RaftSnapshot:
		return "make every member take a Raft snapshot, so that it can restart"
	case planner.TransferLeadership:
		return "transfer leadership to " + o.nameOf(before, e)
	case planner.Restart:
		return o.describeRestart(before, step.Instances[0])
	case planner.AwaitVersion:
		return "wait for the cluster to adopt its members' version"
	case planner.AddLearner:
		return "add " + who + " as a learner"
	case planner.Join:
		return "start " + who + " as a new member"
	case planner.Promote:
		return "promote " + who + " to a voter"
	case planner.Remove:
		margin, _ := before.MayTakeAway(planner.ToRemove, e.ID)
		return fmt.Sprintf("remove member %s%s %s", o.nameOf(before, e), before.WhyRemoved(e), margin)
	}
	return "uninstall " + who + ", and rename its data"
}

func (o *observation) nameOf(s planner.State, e planner.Entry) string {
	if at := s.InstanceOf(e); at != planner.None {
		return o.instances[at].Label()
	}
	return e.Name + " at " + strings.Join(e.PeerURLs, ",")
}

func (o *observation) describeRestart(before planner.State, at int) string {
	n, e := o.instances[at], before.EntryOf(at)
	why := n.desired.stale
	if has := n.member.Version(); has != nil && *has != n.desired.service.Version {
		why = fmt.Sprintf("etcd %s to %s", has, n.desired.service.Version)
	} else if url := before.Instances[at].PeerURL; !e.HasURL(url) || why == "" {
		why = "its peer URL becomes " + url
	}
	margin, _ := before.MayTakeAway(planner.ToRestart, e.ID)
	return fmt.Sprintf("restart %s: %s %s", n.Label(), why, margin)
}

func (o *observation) diff(step planner.Step) string {
	var diff strings.Builder
	for _, i := range step.Instances {
		defines := slices.Contains([]planner.Kind{planner.Restart, planner.Bootstrap, planner.Join}, step.Kind)
		if n := o.instances[i]; n.declared != nil && (defines || (step.Kind == planner.Start && !o.keepsDefinition(i))) {
			diff.WriteString(n.member.RestartDiff(n.desired.service.Service, n.desired.define))
		}
	}
	return diff.String()
}
