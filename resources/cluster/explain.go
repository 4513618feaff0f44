package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/internal/site"
)

func (o *observation) annotate(ctx context.Context, plan *change.Plan) {
	notes := slices.Concat(o.notes, o.takeoverNotes(), o.warnOfRotation(ctx, *o.forecast), o.warnOfOpenConnections(), o.warnOfPlaintext())
	plan.Adopt(o.cluster.Address, notes...)
	var endpoints []string
	for i, n := range o.instances {
		plan.Adopt(o.cluster.Address, n.desired.notes...)
		if m := n.declared; m != nil {
			endpoints = append(endpoints, m.Settings(o.tls().Goal(), host.Layout{}).URLs("advertise_client_urls")...)
		}
		// The planned restart may not make the member serve.
		if o.runsUnserving(n) && n.desired.stale != "" && !o.cluster.stepped {
			_, why := o.whyNotServing(ctx, n)
			plan.Notef(o.cluster.Address, change.Warning, "member %s: %v", n.Label(), why)
		}
		// Once this run has tried to start the member too, the failure is an error.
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
		plan.Notef(o.cluster.Address, change.Warning, "member %s (%x, %s) was not created by etcdform, and is left alone: "+
			"apply "+hint.Prune+" removes it", e.Name, e.ID, strings.Join(e.PeerURLs, ","))
	}
	if o.alarmed(pb.AlarmType_NOSPACE) {
		plan.Notef(o.cluster.Address, change.Warning, "the NOSPACE alarm is raised, so etcd takes only reads and deletes: run `"+hint.Defrag+"`")
	}
	if o.state.Corrupt {
		plan.Notef(o.cluster.Address, change.Warning, "%s", o.describeCorruption(ctx))
	}
	plan.Notef(o.cluster.Address, change.Hint, "Cluster %s serves at:\n  %s\n`"+hint.Ctl+"`, given the same files, runs etcdctl on it.",
		o.cluster.Spec.Name, strings.Join(endpoints, ","))
}

// whyNotServing is for a member that runs beside a quorum. known is false if only the member's own answer is there.
func (o *observation) whyNotServing(ctx context.Context, n *instance) (known bool, why error) {
	reason := fmt.Errorf("it runs, but does not serve: %s", etcd.Reason(n.probed.Unready))
	peers := append(o.voters(), n)
	var blocked error
	if n.probed.Versions != nil {
		blocked = o.checkMesh(ctx, peers, 0)
	}
	causes := errors.Join(blocked, o.diagnose(ctx, peers))
	return causes != nil, errors.Join(reason, causes)
}

// describeNotServing is for a member that stays so although the others have a quorum.
func (o *observation) describeNotServing(ctx context.Context, n *instance) error {
	known, reason := o.whyNotServing(ctx, n)
	if known {
		return reason
	}
	return fmt.Errorf("%w.\nIt may still be loading its data. If it stays so, replace it:\n  %s\n"+
		"If the other members were started from old disk images, only the renamed data has the newest writes",
		reason, o.state.ReplaceCommand(n.name))
}

// describeFailure says why an instance does not start, and what to do if its data is the cause.
func (o *observation) describeFailure(at int) string {
	n := o.instances[at]
	text := "it exits when it starts: " + n.failure.String()
	switch o.state.RemedyFor(at) {
	case planner.Replace:
		return text + ".\n" + o.adviseReplacing(n)
	case planner.Rebuild:
		return fmt.Sprintf("%s.\nNo member can start on its data. If a disk is missing or old, mount the right one. Otherwise %s\n"+
			"If nothing can be saved, restore your newest backup", text, o.state.SaveAdvice())
	}
	return text
}

// diagnose says why the instances cannot talk to their peers, as far as their logs and environments show it.
func (o *observation) diagnose(ctx context.Context, instances []*instance) error {
	list := o.listed
	for _, n := range o.instances {
		if n.declared != nil && !slices.ContainsFunc(list, func(m etcd.ListedMember) bool { return slices.Contains(m.PeerURLs, n.declaredURL) }) {
			list = append(slices.Clip(list), etcd.ListedMember{Name: n.name, PeerURLs: []string{n.declaredURL}})
		}
	}
	return site.ForEach(instances, func(n *instance) error {
		return n.member.Diagnose(ctx, probe.ViewOf(list, cmp.Or(n.declaredURL, n.peerURL()))).Err
	})
}

// adviseStopping is for members whose new settings may be the cure. Without a quorum the planner restarts none.
func (o *observation) adviseStopping() error {
	return site.ForEach(o.where(func(n *instance) bool {
		return isRunning(n) && !n.serves() && n.desired.stale != "" && !n.member.RunsAsFormer()
	}), func(n *instance) error {
		command := fmt.Sprint("kill ", n.member.State.PID)
		if stop := n.member.CurrentProperties().StopCommand; stop != "" {
			command = stop + " " + sh.Quote(n.member.Current.Unit)
		}
		return fmt.Errorf("it needs a restart (%s), which apply makes only with a quorum. To stop it, run this as root on %s, and then apply:\n  %s",
			n.desired.stale, n.site.Name(), command)
	})
}

// answers is true of an instance whose process answers, with or without a quorum.
func answers(n *instance) bool { return n.probed.Versions != nil }

// runsUnserving is true of a declared member that runs and does not serve, beside a quorum.
func (o *observation) runsUnserving(n *instance) bool {
	return o.state.Quorum && n.reachable() && isDeclared(n) && isRunning(n) && !n.serves()
}

// notServing returns the members for which runsUnserving holds, and that need no restart.
func (o *observation) notServing() []*instance {
	return o.where(func(n *instance) bool { return o.runsUnserving(n) && n.desired.stale == "" })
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
		blocked = o.checkMesh(ctx, o.where(answers), 0)
		causes := o.diagnose(ctx, running)
		if causes != nil && !o.state.Quorum && o.unreachable(false) == nil {
			causes = errors.Join(causes, o.adviseStopping())
		}
		blocked = errors.Join(blocked, causes)
	}
	if errors.Is(refusal, planner.ErrCut) {
		blocked = errors.Join(blocked, o.cuts)
	}
	facts := []error{unreachable, unready, blocked, refusal}
	for i, n := range o.instances {
		if o.state.Instances[i].Failed {
			facts = append(facts, fmt.Errorf("member %s: %s", n.Label(), o.describeFailure(i)))
		}
	}
	return change.CodeOf(refusal).Errorf(change.ClassOf(refusal), "%v", errors.Join(facts...))
}

func (o *observation) alarmed(alarm pb.AlarmType) bool {
	return slices.ContainsFunc(o.instances, func(n *instance) bool {
		return n.probed.Status != nil && slices.Contains(etcd.Alarms(n.probed.Status), alarm.String())
	})
}
