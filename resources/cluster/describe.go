package cluster

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/planner"
)

// changeFor returns a step as the plan shows it, with a Do that only observes again. before is the state that the step
// starts from.
func (o *observation) changeFor(before planner.State, step planner.Step) change.Change {
	var labels []string
	for _, i := range step.Instances {
		labels = append(labels, o.instances[i].Label())
	}
	who, e := strings.Join(labels, ", "), before.Entry(step.Member)
	c := change.Change{Subject: cmp.Or(who, o.cluster.Spec.Name), Replans: true, Do: observeAgain}
	if before.Stage == o.state.Stage && before.Rotation.Phase == o.state.Rotation.Phase {
		// Only the present phase has been rendered.
		c.Diff = o.diff(step)
	}
	switch step.Kind {
	case planner.Bootstrap:
		c.Kind, c.Summary = change.Bootstrap, "create a new cluster with "+who
	case planner.Start:
		c.Kind, c.Summary = change.Start, "start "+who
		c.Resumes = !slices.ContainsFunc(o.instancesOf(step), func(n *instance) bool { return !n.redefined() })
	case planner.Snapshot:
		n := o.snapshotKeeper()
		c.Kind, c.Summary = change.Snapshot, fmt.Sprintf("save a snapshot in %s on %s", n.snapshotDir(), n.site.Name())
	case planner.RaftSnapshot:
		c.Kind, c.Summary = change.RaftSnapshot, "make every member take a Raft snapshot, so that it can restart"
	case planner.AwaitVersion:
		c.Kind, c.Summary = change.Wait, "wait for the cluster's version to follow its members'"
	case planner.TransferLeadership:
		c.Subject = o.nameOf(before, e)
		c.Kind, c.Summary = change.TransferLeadership, "transfer leadership to "+c.Subject
	case planner.Restart, planner.MoveData:
		c.Kind, c.Summary = change.Restart, o.describeRestart(before, step.Instances[0])
		if step.Kind == planner.MoveData {
			c.Kind = change.MoveData
		}
		if phase, _ := o.phaseOf(before, step.Instances[0]); phase != "" {
			c.Subject += ": " + phase
		}
		c.Irreversible = completesUpgrade(before, step)
		// No member goes back once the first has its peer URL on https, or has closed http.
		first := !before.Some(func(n planner.Instance) bool { return n.HasData && n.Stage >= before.Stage })
		c.Irreversible = c.Irreversible || (first && before.Stage.SecurePeers() && o.tls().AllowPlaintext != nil)
	case planner.TakeOver:
		c.Kind, c.Summary = change.TakeOver, fmt.Sprintf("take over %s: from %s", who, o.instances[step.Instances[0]].member.Former.Owner())
		c.Summary += describeMargin(before, step.Instances[0], planner.ToRestart)
		c.Irreversible = completesUpgrade(before, step)
	case planner.AddLearner:
		c.Kind, c.Summary = change.AddLearner, "add "+who+" as a learner"
	case planner.Join:
		c.Kind, c.Summary = change.Join, "start "+who+" as a new member"
	case planner.Promote:
		c.Kind, c.Summary = change.Promote, "promote "+who+" to a voter"
	case planner.Remove:
		margin, _ := before.MayTakeAway(planner.ToRemove, e.ID)
		c.Subject = o.nameOf(before, e)
		c.Kind, c.Summary = change.RemoveMember, fmt.Sprintf("remove member %s%s %s", c.Subject, before.WhyRemoved(e), margin)
	case planner.Uninstall:
		c.Kind, c.Summary = change.Uninstall, "uninstall "+who+", and rename its data"
	case planner.Drain:
		c.Kind, c.Summary = change.Drain, "drain "+who+": it stays stopped until it is resumed"
		c.Summary += describeMargin(before, step.Instances[0], planner.ToDrain)
	case planner.Resume:
		c.Kind, c.Summary = change.Resume, "end the drain of "+who
	default:
		o.describePhaseStep(&c, before, step)
	}
	c.Disrupts = step.Disrupts()
	return c
}

// completesUpgrade is true of the step after which every member runs the next minor. The cluster's data is then in that format.
func completesUpgrade(before planner.State, step planner.Step) bool {
	return before.Instances[step.Instances[0]].NextMinor && !before.After(step).Some(func(n planner.Instance) bool { return n.NextMinor })
}

// describeMargin starts with a space. It is empty without a quorum, and for an instance that the cluster does not list.
func describeMargin(s planner.State, at int, why planner.Absence) string {
	e := s.EntryOf(at)
	if e == nil || !s.Quorum {
		return ""
	}
	margin, _ := s.MayTakeAway(why, e.ID)
	return " " + margin.String()
}

// redefined reports whether a stopped instance has its new definition already, as when its restart was cut short.
func (n *instance) redefined() bool {
	return len(n.desired.define) == 0 || (n.member.Description != nil && n.member.Description.Previous != nil)
}

func (o *observation) nameOf(s planner.State, e planner.Entry) string {
	if at := s.InstanceOf(e); at != planner.None {
		return o.instances[at].Label()
	}
	return e.Name + " at " + strings.Join(e.PeerURLs, ",")
}

func (o *observation) describeRestart(before planner.State, at int) string {
	n, e := o.instances[at], before.EntryOf(at)
	_, why := o.phaseOf(before, at)
	why = cmp.Or(why, n.desired.stale)
	if current := n.member.Version(); before.Instances[at].Upgrades {
		why = fmt.Sprintf("etcd %s to %s", current, n.desired.version())
	} else if url := before.Instances[at].PeerURL; !e.HasURL(url) || (why == "" && before.Action != planner.RestartMember) {
		why = "its peer URL becomes " + url
	}
	margin, _ := before.MayTakeAway(planner.ToRestart, e.ID)
	if from, to := n.member.Current, n.desired.service(); before.Instances[at].Relocates {
		what, place, old := "data", to.DataDir, path.Join(from.DataDir, "member")
		if from.DataDir == to.DataDir {
			what, place, old = "log", to.WAL(), from.WAL()
		}
		return fmt.Sprintf("move the %s of %s to %s, with the member stopped; the old files stay as %s.aside-* %s", what, n.Label(), place, old, margin)
	}
	return fmt.Sprintf("restart %s: %s %s", n.Label(), cmp.Or(why, "as requested"), margin)
}

func (o *observation) diff(step planner.Step) string {
	var diff strings.Builder
	for _, i := range step.Instances {
		n := o.instances[i]
		if step.Kind == planner.TakeOver {
			// The plan's remarks list the differences. As a diff of new text, this is shown only on request.
			diff.WriteString(converge.Diff("owner of "+n.name, "", n.desired.service().Unit+"\nin place of "+n.member.Former.Owner().String()+"\n"))
		}
		defines := slices.Contains([]planner.Kind{planner.Restart, planner.MoveData, planner.TakeOver, planner.Bootstrap, planner.Join}, step.Kind)
		if n.declared != nil && (defines || (step.Kind == planner.Start && !o.keepsDefinition(i))) {
			diff.WriteString(n.member.RestartDiff(n.desired.service(), n.desired.define))
		}
	}
	return diff.String()
}
