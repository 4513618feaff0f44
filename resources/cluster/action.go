package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/planner"
)

// A request is an action on single members, in place of an apply.
type request struct {
	action planner.Action
	// name is empty for all members.
	name string
	// done has the members that this run has restarted or removed.
	done map[string]bool
}

// Request limits the run to one action on the named member. Only a restart may go without a name, and is then for all.
func (c *Cluster) Request(action planner.Action, name string) error {
	var names []string
	for _, m := range c.Spec.Members {
		names = append(names, m.Spec.Name)
	}
	if !slices.Contains(names, name) && (name != "" || action != planner.RestartMember) {
		return change.Refuse("cluster %s has no member %q in the files, only %s", c.Spec.Name, name, strings.Join(names, ", "))
	}
	c.request = request{action: action, name: name, done: map[string]bool{}}
	return nil
}

func (r request) chooses(n *instance) bool {
	return r.action != "" && n.declared != nil && (r.name == "" || r.name == n.name)
}

// covers reports whether the run may change an instance's files.
func (r request) covers(n *instance) bool { return r.action == "" || r.chooses(n) }

// addRequest tells the planner what is left of the request.
func (o *observation) addRequest(ctx context.Context) error {
	r, s := o.cluster.request, &o.state
	s.Action = r.action
	for i, n := range o.instances {
		if !r.chooses(n) {
			continue
		}
		e := s.EntryOf(i)
		if r.action == planner.ReplaceMember && s.Quorum && (e == nil || e.Learner) {
			// The member has been removed, in this run or in one that was killed.
			r.done[n.name] = true
		}
		s.Instances[i].Chosen, s.Instances[i].Pending = true, !r.done[n.name]
		if r.action != planner.ReplaceMember || r.done[n.name] || !n.reachable() || !s.Quorum {
			continue
		}
		if s.Corrupt {
			e.Diverged = o.diverges(ctx, n)
		}
		if err := o.checkRoomToRejoin(ctx, n); err != nil {
			return fmt.Errorf("member %s: %w", n.Label(), err)
		}
	}
	return nil
}

// checkRoomToRejoin is for a member whose old data stays on the disk.
func (o *observation) checkRoomToRejoin(ctx context.Context, n *instance) error {
	return host.CheckSpace(ctx, n.site, n.member.Current.DataDir, logSpace+2*o.databaseSize())
}

// noteRestarted keeps a requested restart from being made twice.
func (r request) noteRestarted(instances []*instance) {
	for _, n := range instances {
		if r.action == planner.RestartMember {
			r.done[n.name] = true
		}
	}
}

// drain writes the mark first, so that no later run starts a member that this one stopped.
func (o *observation) drain(ctx context.Context, step planner.Step) error {
	n := o.instances[step.Instances[0]]
	if err := o.confirm(ctx, step); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "marking " + n.name + " as drained"})
	if err := n.markDrained(ctx, true); err != nil {
		return err
	}
	if err := n.member.SetManual(ctx, true); err != nil {
		return err
	}
	// Those writes, and a reload of systemd, may have taken seconds.
	if err := o.confirm(ctx, step); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return cmp.Or(n.resume(ctx), err)
	}
	change.Report(ctx, change.Progress{Text: "stopping " + n.member.Current.Unit})
	return n.member.Stop(ctx)
}

// resume leaves a stopped member to the start that follows.
func (n *instance) resume(ctx context.Context) error {
	if isRunning(n) {
		if err := n.member.SetManual(ctx, false); err != nil {
			return err
		}
	}
	return n.markDrained(ctx, false)
}

func (n *instance) markDrained(ctx context.Context, drained bool) error {
	id := n.identity
	id.Drained = drained
	return n.writeIdentity(ctx, id)
}

func (o *observation) adviseReplacing(n *instance) string {
	return "The other members have a quorum and all the data. To replace this one, run:\n  " + o.state.ReplaceCommand(n.name)
}

// describeDrained is for status, and for a plan's warning.
func (o *observation) describeDrained(n *instance) string {
	state := "it is drained, and stays stopped"
	if isRunning(n) {
		state = "it is drained but runs, and apply stops it when the quorum allows"
	}
	return state + ". Run this to end the drain:\n  " + o.state.ResumeCommand(n.name)
}

// explainDeferred lists the steps that a run without disruption leaves.
func (o *observation) explainDeferred() error {
	all := o.state
	all.NoDisruption, all.OnlyStarts = false, false
	var left []change.Change
	all.Forecast(func(before planner.State, step planner.Step) {
		if step.Disrupts() || (o.state.OnlyStarts && step.Kind != planner.Start) {
			left = append(left, o.changeFor(before, step))
		}
	})
	return change.Deferred(left)
}

// limitToAllowed takes all of the steps that lie ahead, or only the starts. A part of them, such as a member's removal
// without its return, could leave the cluster weaker than it was.
func (o *observation) limitToAllowed() {
	allows := o.cluster.Allows
	if allows == nil {
		return
	}
	all := true
	o.state.Forecast(func(before planner.State, step planner.Step) { all = all && allows(o.changeFor(before, step)) })
	o.state.NoDisruption, o.state.OnlyStarts = !all, !all
}
