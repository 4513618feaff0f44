package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
)

// take takes the first step of an observation.
func (c *Cluster) take(ctx context.Context, o *observation, step planner.Step) error {
	// Creating a cluster checks nothing that time could change, and follows a long upload.
	// A revocation needs no member to be up, and reads from clients' hosts that may be slow to fail.
	if step.Kind != planner.Bootstrap && step.Kind != planner.Revoke && time.Since(o.ended) > freshFor {
		return observeAgain(ctx)
	}
	c.stepped = true
	if o.rotation != nil || o.opensPlaintext() || step.Kind == planner.Revoke {
		c.epoch.Add(1)
	}
	err := o.take(ctx, step)
	if err == nil && (step.Kind.Restarts() || step.Kind == planner.Start) {
		c.request.noteRestarted(o.instancesOf(step))
	}
	if err != nil && !o.state.Quorum {
		c.availability.Store(int32(connect.Failed))
	}
	return err
}

func (o *observation) instancesOf(step planner.Step) []*instance {
	instances := make([]*instance, len(step.Instances))
	for i, at := range step.Instances {
		instances[i] = o.instances[at]
	}
	return instances
}

func (o *observation) take(ctx context.Context, step planner.Step) error {
	instances := o.instancesOf(step)
	switch step.Kind {
	case planner.Bootstrap:
		return o.bootstrap(ctx, instances)
	case planner.Start:
		return o.start(ctx, instances)
	case planner.Snapshot:
		return o.snapshot(ctx)
	case planner.TransferLeadership:
		return o.transferLeadership(ctx, step)
	case planner.Restart, planner.MoveData:
		return o.restart(ctx, step)
	case planner.TakeOver:
		return o.takeOver(ctx, step)
	case planner.AwaitVersion:
		level, _ := o.versions().Level()
		n := o.voters()[0]
		return probe.AwaitClusterVersion(ctx, n.access.Peer, level, n.member.Spec.Timeout)
	case planner.AddLearner:
		return o.addLearner(ctx, step)
	case planner.Join:
		return o.join(ctx, step.Instances[0])
	case planner.Promote:
		return o.promote(ctx, step)
	case planner.Remove:
		return o.remove(ctx, step)
	case planner.RaftSnapshot:
		return o.forceRaftSnapshot(ctx)
	case planner.Uninstall:
		return o.uninstall(ctx, instances[0])
	case planner.Drain:
		return o.drain(ctx, step)
	case planner.Resume:
		return instances[0].resume(ctx)
	case planner.ReissueClients:
		return o.reissueClients(ctx)
	case planner.ReissueMembers:
		return o.reissueMembers(ctx)
	case planner.DropOldCA:
		return o.enter(ctx, planner.DropOld)
	case planner.FinishRotation:
		return o.finishRotation(ctx)
	case planner.RestartAll:
		return o.restartAll(ctx, instances)
	case planner.Revoke:
		return o.revoke(ctx)
	case planner.EnableDowngrade:
		return o.enableDowngrade(ctx, step)
	case planner.AwaitDowngrade:
		return o.awaitDowngrade(ctx)
	case planner.CancelDowngrade:
		return o.cancelDowngrade(ctx)
	}
	return fmt.Errorf("internal error: the step %v has no action", step.Kind)
}

// uninstall leaves word of where the cluster is, for whoever applies older files to this host.
func (o *observation) uninstall(ctx context.Context, n *instance) error {
	delete(o.cluster.failed, n.Label())
	if err := o.syncRemoval(ctx, 0); err != nil {
		return err
	}
	if err := n.member.NotePeers(ctx, o.roster()); err != nil {
		return err
	}
	return n.uninstall(ctx)
}

func (o *observation) transferLeadership(ctx context.Context, step planner.Step) error {
	at := slices.IndexFunc(o.listed, func(m etcd.ListedMember) bool { return m.ID == o.state.Leader })
	if at == planner.None {
		return observeAgain(ctx)
	}
	endpoint, _ := o.through(o.listed[at])
	leader, err := o.cluster.open(endpoint)
	if err != nil {
		return err
	}
	if err := o.confirm(ctx, step); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := leader.MoveLeader(call, step.Member); etcd.Denied(err) {
		return err
	} else if err != nil {
		return change.Errorf(change.Outdated, "leadership did not move: %s", etcd.Reason(err))
	}
	// The next observation must not meet a member that still names the old leader.
	parallel.Each(o.voters(), func(_ int, n *instance) {
		_ = change.Poll(ctx, etcd.ProbeTimeout, func() (bool, error) {
			status, err := n.client.Status(call, n.access.Client.URL)
			return err != nil || (status.Leader != 0 && status.Leader != o.state.Leader), nil
		})
	})
	return nil
}

// uninstall leaves an instance with nothing that could start or speak for the cluster.
func (n *instance) uninstall(ctx context.Context) error {
	if err := n.member.Remove(ctx); err != nil {
		return err
	}
	if err := n.member.RenameData(ctx); err != nil {
		return err
	}
	// A restore that was killed may have left a copy of every key.
	files := []string{path.Join(n.member.Current.DataDir, "member") + member.StagedSuffix}
	if n.member.Current.WALDir != "" {
		files = append(files, n.member.Current.WALDir+member.StagedSuffix)
	}
	if n.declared == nil {
		for _, s := range spec.Sides {
			_, key := n.caPaths(s)
			files = append(files, key)
		}
		files = append(files, spec.PKIDir(n.member.Facts.Layout, n.name), n.rotationPath(), n.historyPath())
	}
	// The identity goes last: while it is there, the instance is uninstalled again.
	return converge.Remove(ctx, n.site, append(files, n.identityPath())...)
}
