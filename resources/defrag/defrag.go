// Package defrag is the defrag command: it defragments one member at a time, and ends a space alarm.
package defrag

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
)

// defragTimeout allows for a database of many gigabytes on a slow disk.
const defragTimeout = 30 * time.Minute

// Defrag is the defrag command.
type Defrag struct {
	Address string
	Cluster site.Cluster

	// sizes says what became of each member's database, once it is defragmented.
	sizes []string
}

// Destroy implements change.Resource. A command declares nothing to destroy.
func (*Defrag) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

// noteSizes starts a plan with the results of the steps so far.
func (d *Defrag) noteSizes() (plan change.Plan) {
	for _, size := range d.sizes {
		plan.Notef(d.Address, change.Remark, "%s", size)
	}
	return plan
}

func (d *Defrag) Plan(ctx context.Context) (plan change.Plan) {
	if len(d.sizes) > 0 {
		return d.noteSizes()
	}
	now, err := d.probe(ctx)
	if err != nil {
		return plan.Fail(d.Address, err)
	}
	voters, alarms := now.voters, now.alarms
	step := func(kind change.Kind, subject, summary string, do func(context.Context) error) {
		plan.Add(d.Address, "", change.Change{Kind: kind, Subject: subject, Summary: summary, Do: do})
	}
	if len(alarms) > 0 {
		step(change.Compact, "history", "compact the history, to free space", func(ctx context.Context) error { return compact(ctx, voters) })
	}
	if len(voters) <= 2 {
		plan.Notef(d.Address, change.Remark, "a member serves nothing while it is defragmented")
	}
	for i, v := range voters {
		step(change.Defragment, v.name, v.describe(), func(ctx context.Context) error {
			if err := checkDefragSpace(ctx, voters[i:]); err != nil {
				return err
			}
			// Health comes last, as the plan may be many minutes old.
			if _, err := probeVoters(ctx, now.placements); err != nil {
				return err
			}
			return d.defragment(ctx, v)
		})
	}
	if len(alarms) > 0 {
		step(change.DisarmAlarm, "NOSPACE", "disarm the space alarm", func(ctx context.Context) error {
			// More members may have raised it since the plan.
			latest, err := probeVoters(ctx, now.placements)
			if err != nil {
				return err
			}
			return onMember(ctx, voters[0].Client, defragTimeout, func(ctx context.Context, c *etcd.Client) error { return disarm(ctx, c, latest.alarms) })
		})
	}
	// Only a plan has notes, so a second plan reports the sizes.
	plan.Add(d.Address, "", change.Change{Replans: true, Do: change.Nothing})
	return plan
}

// probe finds the members, and then is probeVoters.
func (d *Defrag) probe(ctx context.Context) (probed, error) {
	placements, err := d.Cluster.Placements(ctx)
	if err != nil {
		return probed{}, err
	}
	return probeVoters(ctx, placements)
}

func (d *Defrag) defragment(ctx context.Context, v voter) error {
	return onMember(ctx, v.Client, defragTimeout, func(ctx context.Context, c *etcd.Client) error {
		if _, err := c.Defragment(ctx, v.Client.URL); err != nil {
			return err
		}
		return change.Poll(ctx, time.Minute, func() (bool, error) {
			if err := c.Serves(ctx); err != nil {
				return false, err
			}
			after, err := c.Status(ctx, v.Client.URL)
			if err != nil {
				return false, err
			}
			d.sizes = append(d.sizes, fmt.Sprintf("%s went from %s to %s", v.name, byteSize(v.status.DbSize), byteSize(after.DbSize)))
			return true, nil
		})
	})
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

// checkDefragSpace refuses unless each disk has room for a copy of the data in use. Only after a compaction is that
// amount known, so the members are asked again.
func checkDefragSpace(ctx context.Context, voters []voter) error {
	for _, v := range voters {
		status, err := probe.StatusAt(ctx, v.Client)
		if err != nil {
			return change.QuorumAtRisk.Errorf(change.Held, "cannot defragment while member %s does not answer (%s): this needs every voter up",
				v.Label(), etcd.Reason(err))
		}
		inUse := status.DbSizeInUse
		// The tenth is for pages that are not full, and for the writes until then.
		if err := host.CheckSpace(ctx, v.Member.Machine, path.Dir(v.Member.Current.Database()), inUse+inUse/10); err != nil {
			return fmt.Errorf("member %s writes a new database beside its old one: %w", v.Label(), err)
		}
	}
	return nil
}

// compact asks every voter for the same compaction, since a request waits only for the member that gets it. Every member
// but the first answers "compacted" once its own compaction has ended. The second round makes each member commit again,
// and only then does a member count the pages as free.
func compact(ctx context.Context, voters []voter) error {
	var revision int64
	for _, v := range slices.Concat(voters, voters) {
		change.Report(ctx, change.Progress{Text: "waiting for the compaction on " + v.name})
		err := onMember(ctx, v.Client, defragTimeout, func(ctx context.Context, c *etcd.Client) error {
			if revision == 0 {
				now, err := c.Get(ctx, "health", clientv3.WithCountOnly())
				if err != nil {
					return err
				}
				revision = now.Header.Revision
			}
			if _, err := c.Compact(ctx, revision, clientv3.WithCompactPhysical()); !etcd.Is(err, rpctypes.ErrCompacted) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// disarm then asks for a lease, the one write that leaves nothing behind. If the
// database is still over its quota, that raises the alarm again.
func disarm(ctx context.Context, c *etcd.Client, alarms []*pb.AlarmMember) error {
	for _, a := range alarms {
		if _, err := c.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: a.MemberID, Alarm: a.Alarm}); err != nil {
			return err
		}
	}
	lease, err := c.Grant(ctx, 5)
	if etcd.Is(err, rpctypes.ErrNoSpace) {
		return errors.New("the live keys alone exceed the quota: delete some and defragment again, or raise quota_backend_bytes and apply first")
	} else if err != nil {
		return err
	}
	_, err = c.Revoke(ctx, lease.ID)
	return err
}
