package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Restore is the snapshot restore command. It keeps no state between tries: each
// restores every member afresh, under a new token, so one that is killed is
// finished by the next.
type Restore struct {
	Cluster  *Cluster
	Snapshot snapshot.Source
}

// Destroy implements change.Resource. A restore declares nothing to destroy.
func (*Restore) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (r *Restore) Plan(ctx context.Context) (plan change.Plan) {
	o, err := r.observe(ctx)
	if err != nil {
		return plan.Fail(r.Cluster.Address, err)
	}
	instances := o.where(isDeclared)
	plan.Adopt(r.Cluster.Address, o.notes...)
	current := o.currentRevision(ctx)
	plan.Adopt(r.Cluster.Address, r.notes(ctx, o, current)...)
	for _, n := range instances {
		plan.Adopt(r.Cluster.Address, n.desired.notes...)
		plan.Add(r.Cluster.Address, n.Label(), n.desired.prepare...)
	}
	revision := r.revision(o, current)
	initial := spec.InitialMembers(r.Cluster.Spec.Members, o.tls().Enabled)
	m := snapshot.Target{InitialCluster: initial, Token: newToken(r.Cluster.Spec.Name), Revision: revision}
	for _, n := range instances {
		// One at a time, since each needs room for the database on this machine.
		plan.Add(r.Cluster.Address, "", change.Change{
			Kind: change.Restore, Subject: n.Label() + ": upload",
			Summary: n.Label() + ": upload the snapshot's data",
			Do: func(ctx context.Context) error {
				m := m
				m.Name, m.PeerURL = n.name, n.declaredURL
				return n.stage(ctx, r.Snapshot.File, m)
			},
		})
	}
	plan.Add(r.Cluster.Address, "", change.Change{
		Kind: change.Stop, Subject: r.Cluster.Spec.Name,
		Summary: "stop every member",
		Do:      func(ctx context.Context) error { return o.stopForRestore(ctx, revision) },
	})
	for _, n := range instances {
		id := identity{Token: m.Token, ID: initialMemberID(n.declaredURL, m.Token), Roster: o.roster(), Restoring: revision}
		summary := ": put the snapshot's data in place"
		if n.member.HasData {
			summary = ": rename its data to member.aside-*, and use the snapshot's"
		}
		plan.Add(r.Cluster.Address, n.Label(), change.Change{
			Kind: change.Restore, Subject: n.Label() + ": data",
			Summary: n.Label() + summary,
			Do:      func(ctx context.Context) error { return n.takeStaged(ctx, id) },
		})
	}
	plan.Add(r.Cluster.Address, "", change.Change{
		Kind: change.Start, Subject: r.Cluster.Spec.Name,
		Summary: fmt.Sprintf("start the restored cluster, at revision %d or above", revision),
		Do:      func(ctx context.Context) error { return o.startRestored(ctx, instances) },
	})
	return plan
}

// observe takes the hosts as it would for a new cluster: the data that they hold is about
// to be renamed, so none of it stands in the way.
func (r *Restore) observe(ctx context.Context) (*observation, error) {
	o, err := r.Cluster.findInstances(ctx)
	if err := cmp.Or(err, o.conflict); err != nil {
		return nil, err
	}
	if err := o.unreachable(false); err != nil {
		return nil, change.Refuse("%v\nA restore needs the host of every member: bring it back, or give the member another", err)
	}
	if err := o.checkTakenOver(isReachable); err != nil {
		return nil, err
	}
	o.restoring = &r.Snapshot.File
	if err := cmp.Or(o.takeCAs(r.Snapshot.CAs), o.findRotation(ctx), o.chooseAuthorities(ctx)); err != nil {
		return nil, err
	}
	parallel.Each(o.where(isRunning), func(_ int, n *instance) { n.access = o.accessTo(ctx, n) })
	if r.Snapshot.Survivor != "" && !o.midRestore() {
		// The lost members may have come back while the operator read the plan.
		if err := site.CheckNoQuorum(ctx, o.placements()); err != nil {
			return nil, err
		}
	}
	if ca := o.authorities[spec.ClientSide]; ca != nil && ca == r.Cluster.generated[spec.ClientSide] {
		o.notes.Addf(change.Warning, "no host has the cluster's CAs, so it gets new ones: run apply afterwards, which issues the declared client certificates again. "+
			"Only an encrypted backup from a store has the old ones")
	}
	return o, site.ForEach(o.where(isDeclared), func(n *instance) error {
		if err := o.planInstance(ctx, n); err != nil {
			return err
		}
		return checkSnapshotVersion(r.Snapshot, n.desired.version())
	})
}

func checkSnapshotVersion(s snapshot.Source, to semver.Version) error {
	switch {
	case s.Minor.Major == 0:
		return nil
	case to.LessThan(s.Minor):
		return change.Refuse("%s is from etcd %d.%d, newer than the %s that the member would run, which cannot read it: "+
			"set version to a %[2]d.%[3]d release", s.Location, s.Minor.Major, s.Minor.Minor, to)
	case to.Minor > s.Minor.Minor+1:
		return change.Refuse("%s is from etcd %d.%d, and restoring it into %s would skip a minor version: "+
			"set version to a %[2]d.%[3]d release, restore, and then upgrade", s.Location, s.Minor.Major, s.Minor.Minor, to)
	}
	return nil
}

// A client that has seen a revision must never see it again with other content,
// and the cluster that knew the highest may be gone. So the revision follows the
// clock, faster than any cluster writes: a second restore then lands above all
// that followed the first.
const (
	revisionsPerSecond = 100_000
	revisionEpoch      = 1_735_689_600 // 2025-01-01
)

// currentRevision is the highest that a running member tells, or 0.
func (o *observation) currentRevision(ctx context.Context) int64 {
	revisions := parallel.Map(o.where(isRunning), func(n *instance) int64 {
		status, err := probe.StatusAt(ctx, n.access.Client)
		if err != nil {
			return 0
		}
		return status.Header.Revision
	})
	return slices.Max(append(revisions, 0))
}

// revision is where the restored cluster starts. What the hosts know guards
// against a clock that is behind the one of an earlier restore.
func (r *Restore) revision(o *observation, current int64) int64 {
	highest := max(current, r.Snapshot.Revision)
	for _, n := range o.instances {
		highest = max(highest, n.identity.Restoring)
	}
	return max(highest+10*revisionsPerSecond, (time.Now().Unix()-revisionEpoch)*revisionsPerSecond)
}

func (o *observation) markRestoring(ctx context.Context, revision int64) error {
	return site.ForEach(o.where(isDeclared), func(n *instance) error {
		n.identity.Restoring = revision
		return n.writeIdentity(ctx, n.identity)
	})
}

// stopForRestore marks every host first. From then on apply keeps away, and no
// reboot starts a member, until a restore has ended.
func (o *observation) stopForRestore(ctx context.Context, revision int64) error {
	if err := o.markRestoring(ctx, revision); err != nil {
		return err
	}
	for _, n := range o.where(isReachable) {
		if err := site.ForEach([]*instance{n}, func(n *instance) error {
			switch {
			case n.declared == nil:
				return n.uninstall(ctx)
			case n.member.State.Defined || n.member.State.Running:
				return change.Run(ctx, n.member.PlanStop())
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (o *observation) startRestored(ctx context.Context, instances []*instance) error {
	services, err := site.Map(instances, func(n *instance) (providers.Service, error) {
		n.member.ForgetPrevious()
		return n.desired.service(), n.member.Redefine(ctx, n.desired.service())
	})
	if err != nil {
		return err
	}
	if err := o.launch(ctx, instances, services, instances, nil); err != nil {
		return err
	}
	if err := o.markRestoring(ctx, 0); err != nil {
		return err
	}
	// The record learns of the cluster from the last observation.
	_, err = o.cluster.observe(ctx)
	return err
}
