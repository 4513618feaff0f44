package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
)

func (o *observation) warnf(format string, args ...any) {
	o.notes = append(o.notes, change.Note{Kind: change.Warning, Text: fmt.Sprintf(format, args...)})
}

func (o *observation) annotate(ctx context.Context, plan *change.Plan) {
	plan.Adopt(o.cluster.Address, o.notes...)
	var endpoints []string
	for i, n := range o.instances {
		plan.Adopt(o.cluster.Address, n.desired.notes...)
		if m := n.declared; m != nil {
			endpoints = append(endpoints, m.URL(o.cluster.Spec.TLS.Enabled, m.Address, m.ClientPort))
		}
		// Once this run has tried it too, it is an error.
		if state := o.state.Instances[i]; state.Damaged && !state.Failed && o.state.RemedyFor(i) != planner.NoRemedy {
			plan.Notef(o.cluster.Address, change.Warning, "member %s: %s", n.Label(), o.describeFailure(i))
		}
	}
	for _, e := range o.state.Entries {
		if e.Voteless {
			plan.Notef(o.cluster.Address, change.Warning, "member %s: %s", o.nameOf(o.state, e), votelessAdvice)
		}
	}
	if err := o.state.DamageOutage(); err != nil && len(o.cluster.failed) == 0 {
		plan.Notef(o.cluster.Address, change.Warning, "%v", err)
	}
	if o.state.UnsafeLog {
		plan.Notef(o.cluster.Address, change.Warning, unsafeLogAdvice)
	}
	for _, e := range o.state.Foreign() {
		plan.Notef(o.cluster.Address, change.Warning, "member %s (%x, %s) was not created by etcdform, and is left alone: apply "+hint.Prune+" removes it", e.Name, e.ID, strings.Join(e.PeerURLs, ","))
	}
	if o.alarmed(pb.AlarmType_NOSPACE) {
		plan.Notef(o.cluster.Address, change.Warning, "the NOSPACE alarm is raised, so etcd takes only reads and deletes: run `"+hint.Defrag+"`")
	}
	if o.state.Corrupt {
		plan.Notef(o.cluster.Address, change.Warning, "%s", o.describeCorruption(ctx))
	}
	plan.Notef(o.cluster.Address, change.Hint, "Cluster %s serves at:\n  %s\n`"+hint.Ctl+"`, given the same files, runs etcdctl on it.", o.cluster.Spec.Name, strings.Join(endpoints, ","))
}

// describeNotServing is for a member that stays so although the others have a quorum.
func (o *observation) describeNotServing(ctx context.Context, n *instance) error {
	reason := fmt.Errorf("it runs, but does not serve: %s", etcd.Reason(n.probed.Unready))
	if n.probed.Versions != nil {
		if blocked := o.checkMesh(ctx, append(o.where((*instance).votes), n), 0); blocked != nil {
			return errors.Join(reason, blocked)
		}
	}
	return fmt.Errorf("%w.\nIt may still be loading its data. If it stays so, replace it: run this as root on %s, and then apply:\n  %s\n"+
		"If the other members were started from old disk images, only the renamed data has the newest writes", reason, n.site.Name(), n.member.RenameDataCommand())
}

// describeFailure says why a node does not start, and what to do if its data is the cause.
func (o *observation) describeFailure(at int) string {
	n := o.instances[at]
	text := "it exits when it starts: " + n.failure.String()
	switch o.state.RemedyFor(at) {
	case planner.Replace:
		return text + ".\n" + n.replaceAdvice()
	case planner.Rebuild:
		return fmt.Sprintf("%s.\nNo member can start on its data. If a disk is missing or old, mount the right one. Otherwise %s\nIf nothing can be saved, restore your newest backup", text, o.state.RebuildAdvice())
	}
	return text
}

func (n *instance) replaceAdvice() string {
	return fmt.Sprintf("The other members have a quorum and all the data. To replace this one, run this as root on %s, and then apply:\n  %s", n.site.Name(), n.member.RenameDataCommand())
}

// notServing are the wanted members that run and do not serve, beside a quorum.
func (o *observation) notServing() []*instance {
	return o.where(func(n *instance) bool {
		return o.state.Quorum && isDeclared(n) && isRunning(n) && !n.serves() && n.desired.stale == ""
	})
}

func (o *observation) unhealthy(ctx context.Context) error {
	return site.ForEach(o.notServing(), func(n *instance) error { return o.describeNotServing(ctx, n) })
}

// explain puts before a refusal what was seen of the hosts and members behind it, so that the advice comes last.
func (o *observation) explain(ctx context.Context, refusal error) error {
	unreachable := o.unreachable(true)
	if errors.Is(unreachable, host.ErrNeedsRoot) {
		// Nothing suggests that data is lost, so advice on recovery would mislead.
		return change.Errorf(change.ClassOf(refusal), "%v", unreachable)
	}
	running := o.where(isRunning)
	unready := site.ForEach(running, func(n *instance) error {
		if n.probed.Unready != nil {
			return errors.New(etcd.Reason(n.probed.Unready))
		}
		return nil
	})
	var blocked error
	if unready != nil {
		blocked = o.checkMesh(ctx, o.where(func(n *instance) bool { return n.probed.Versions != nil }), 0)
	}
	facts := []error{unreachable, unready, blocked, refusal}
	for i, n := range o.instances {
		if o.state.Instances[i].Failed {
			facts = append(facts, fmt.Errorf("member %s: %s", n.Label(), o.describeFailure(i)))
		}
	}
	return change.CodeOf(refusal).Errorf(change.ClassOf(refusal), "%v", errors.Join(facts...))
}
