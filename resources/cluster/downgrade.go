package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
)

// minorOf reads a version as etcd's status has it. It is zero for any other text.
func minorOf(text string) semver.Version {
	v, err := semver.NewVersion(text)
	if err != nil {
		return semver.Version{}
	}
	return planner.Minor(*v)
}

func downgradeInfo(status *clientv3.StatusResponse) *pb.DowngradeInfo {
	return (*pb.StatusResponse)(status).GetDowngradeInfo()
}

// findDowngrade returns the target of a downgrade that is enabled, whoever enabled it, or nil.
func (o *observation) findDowngrade(ctx context.Context) *semver.Version {
	voters := o.voters()
	for _, n := range voters {
		if info := downgradeInfo(n.probed.Status); info.GetEnabled() {
			o.cluster.downgrading = true
			return new(minorOf(info.TargetVersion))
		}
	}
	// The status of etcd 3.5 has no downgrade. If every voter runs 3.5, only the peer port tells whether the downgrade has ended.
	hasInfo := func(n *instance) bool { return downgradeInfo(n.probed.Status) != nil }
	if len(voters) > 0 && !slices.ContainsFunc(voters, hasInfo) && (o.cluster.downgrading || o.history.DowngradedFrom != "") {
		if enabled, _ := voters[0].access.Peer.PeerDowngrading(ctx); enabled {
			return new(minorOf(voters[0].probed.Status.Version))
		}
	}
	return nil
}

// forgetDowngrade clears DowngradedFrom once the cluster is back at that minor, after an upgrade or a cancellation.
func (o *observation) forgetDowngrade() {
	if v := o.versions(); o.state.Quorum && v.Target == nil && v.Cluster != nil && !v.Cluster.LessThan(minorOf(o.history.DowngradedFrom)) {
		o.history.DowngradedFrom = ""
	}
}

// converted reports whether a running member is ready for the older etcd.
func (n *instance) converted(target *semver.Version) bool {
	return target != nil && n.probed.Status != nil && minorOf(n.probed.Status.StorageVersion) == *target
}

// addDowngrade tells the planner of a downgrade. It needs the desired versions.
func (o *observation) addDowngrade() error {
	v, s := o.versions(), &o.state
	if len(v.Members) == 0 {
		return nil
	}
	newest, oldest := slices.MaxFunc(v.Members, semver.Version.Compare), slices.MinFunc(v.Members, semver.Version.Compare)
	var lowered, staying []string
	for i, n := range o.instances {
		if !n.reachable() || n.declared == nil {
			continue
		}
		desired, current := n.desired.version(), n.member.Version()
		if !n.member.HasData || current == nil {
			current = &newest
		}
		s.Instances[i].Lowers = n.member.HasData && v.Lowers(*current, desired)
		s.Instances[i].Converted = n.converted(v.Target)
		if s.Instances[i].Lowers || (v.Target != nil && planner.Minor(desired) == *v.Target) {
			lowered = append(lowered, n.name)
		} else if !planner.Minor(desired).LessThan(planner.Minor(newest)) {
			staying = append(staying, n.name)
		}
		if desired.String() == o.history.DowngradedFrom && newest.LessThan(planner.Minor(desired)) && v.Complete && !o.cluster.Spec.AllowDowngrade {
			return change.Refuse("the cluster was downgraded from etcd %s, so these files may be older than that. "+
				"Use the newer files. To upgrade to this very release again, set allow_downgrade = true for that apply", desired)
		}
	}
	s.Downgrade.From = newest.String()
	if v.Target == nil {
		if len(lowered) > 0 && len(staying) > 0 {
			return change.Refuse("the files downgrade %s and not %s, but a downgrade is of the whole cluster: give every member the lower version",
				lowered[0], staying[0])
		}
		return nil
	}
	s.Downgrade.Enabled = true
	s.Downgrade.Complete = v.Complete && planner.Minor(newest) == *v.Target && len(s.Down()) == 0
	// A downgrade that was enabled by hand, and has not begun, awaits the edit of the files.
	s.Downgrade.Unwanted = len(lowered) == 0 && (o.history.DowngradedFrom != "" || planner.Minor(oldest) == *v.Target)
	// A snapshot was saved before etcdform enabled the downgrade. More would push out that only copy of the old data.
	s.Snapshotted = s.Snapshotted || (len(lowered) > 0 && o.history.DowngradedFrom != "")
	if len(lowered) == 0 && !s.Downgrade.Unwanted {
		o.notes.Addf(change.Warning, "%s", o.describeDowngrade())
	}
	return nil
}

func (o *observation) describeDowngrade() string {
	begun := slices.ContainsFunc(o.versions().Members, func(v semver.Version) bool { return planner.Minor(v) == *o.target })
	if begun || o.history.DowngradedFrom != "" {
		return fmt.Sprintf("a downgrade to etcd %d.%d is under way. To finish it, apply with the lower version. To cancel it, apply with the higher one",
			o.target.Major, o.target.Minor)
	}
	return fmt.Sprintf("a downgrade to etcd %d.%d is enabled. To go on, set version to such a release, and apply. To end it, run:\n  "+
		hint.Ctl+" "+hint.Cluster+" %s -- downgrade cancel", o.target.Major, o.target.Minor, o.cluster.Spec.Name)
}

// newestVoter knows the most about a downgrade.
func (o *observation) newestVoter() *instance {
	return slices.MaxFunc(o.voters(), func(a, b *instance) int {
		return minorOf(a.probed.Status.Version).Compare(minorOf(b.probed.Status.Version))
	})
}

// enableDowngrade notes the version first. That also keeps away a release of etcdform which would wait for ever.
func (o *observation) enableDowngrade(ctx context.Context, step planner.Step) error {
	h := o.history
	h.DowngradedFrom = o.state.Downgrade.From
	if err := o.storeHistory(ctx, h); err != nil {
		return err
	}
	if err := o.confirm(ctx, step); err != nil {
		return err
	}
	target := minorOf(h.DowngradedFrom)
	target.Minor--
	change.Report(ctx, change.Progress{Text: "enabling the downgrade"})
	return o.callDowngrade(ctx, clientv3.DowngradeEnable, fmt.Sprintf("%d.%d", target.Major, target.Minor))
}

func (o *observation) callDowngrade(ctx context.Context, action clientv3.DowngradeAction, version string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := o.newestVoter().client.Downgrade(ctx, action, version)
	switch {
	case err == nil:
		return nil
	case etcd.Transient(err) || etcd.Is(err, rpctypes.ErrDowngradeInProcess, rpctypes.ErrNoInflightDowngrade):
		return change.Errorf(change.Outdated, "%s", etcd.Reason(err))
	}
	return errors.New(etcd.Reason(err))
}

// cancelDowngrade reads the state afterwards, since etcd reports success whatever happened.
func (o *observation) cancelDowngrade(ctx context.Context) error {
	if err := o.callDowngrade(ctx, clientv3.DowngradeCancel, ""); err != nil {
		return err
	}
	if err := o.awaitDowngradeEnd(ctx, callTimeout); err != nil {
		return change.Errorf(change.Outdated, "%v", err)
	}
	return nil
}

func (o *observation) awaitDowngrade(ctx context.Context) error {
	timeout := o.newestVoter().member.Spec.Timeout
	if o.state.Downgrade.Complete {
		change.Report(ctx, change.Progress{Text: "waiting for the leader to end the downgrade"})
		return o.awaitDowngradeEnd(ctx, timeout)
	}
	change.Report(ctx, change.Progress{Text: "waiting for every member to convert its data"})
	lowers := func(n *instance) bool { return o.state.Instances[slices.Index(o.instances, n)].Lowers && n.serves() }
	return site.ForEach(o.where(lowers), func(n *instance) error {
		return change.Poll(ctx, timeout, func() (bool, error) {
			status, err := probe.Status(ctx, n.client)
			if err == nil && minorOf(status.StorageVersion) != *o.target {
				err = fmt.Errorf("its data is still in the format of %s after service_timeout (%s), so no member is restarted", status.StorageVersion, timeout)
			}
			return err == nil, err
		})
	})
}

func (o *observation) awaitDowngradeEnd(ctx context.Context, timeout time.Duration) error {
	return site.ForEach(o.voters(), func(n *instance) error {
		return change.Poll(ctx, timeout, func() (bool, error) {
			status, err := probe.Status(ctx, n.client)
			enabled := downgradeInfo(status).GetEnabled()
			if err == nil && downgradeInfo(status) == nil {
				// A peer port that turns etcdform away counts as ended, so the other members decide.
				enabled, _ = n.access.Peer.PeerDowngrading(ctx)
			}
			if err == nil && enabled {
				err = fmt.Errorf("the downgrade is still enabled after %s", timeout)
			}
			return err == nil, err
		})
	})
}
