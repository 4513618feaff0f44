package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

// defragTimeout allows for a database of many gigabytes on a slow disk.
const defragTimeout = 30 * time.Minute

// Defrag is the defrag command.
type Defrag struct {
	once
	Address string
	Route   Route

	// sizes says what became of each member's database, once it is defragmented.
	sizes []string
}

// voter is a member that served when the plan was made.
type voter struct {
	etcd.Endpoint
	name   string
	status *clientv3.StatusResponse
}

// onMember runs calls on one member, within a timeout.
func onMember(ctx context.Context, e etcd.Endpoint, timeout time.Duration, calls func(context.Context, *etcd.Client) error) error {
	c, err := etcd.Open(e)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := calls(ctx, c); err != nil {
		return fmt.Errorf("%s: %s", e.URL, etcd.Reason(err))
	}
	return nil
}

// Plan implements change.Resource.
func (d *Defrag) Plan(ctx context.Context) (plan change.Plan) {
	if len(d.sizes) > 0 {
		for _, size := range d.sizes {
			plan.Notef(d.Address, change.Remark, "%s", size)
		}
		return plan
	}
	voters, alarms, err := d.observe(ctx)
	if err != nil {
		plan.Fail(d.Address, err)
		return plan
	}
	step := func(summary string, v voter, calls func(context.Context, *etcd.Client) error) {
		plan.Add(d.Address, "", change.Change{Summary: summary, Do: func(ctx context.Context) error { return onMember(ctx, v.Endpoint, defragTimeout, calls) }})
	}
	leader := voters[len(voters)-1]
	if len(alarms) > 0 {
		step("compact the history, to free space", leader, compact)
	}
	if len(voters) <= 2 {
		plan.Notef(d.Address, change.Remark, "a member serves nothing while it is defragmented")
	}
	for _, v := range voters {
		summary := fmt.Sprintf("defragment %s (%s, %s in use)", v.name, byteSize(v.status.DbSize), byteSize(v.status.DbSizeInUse))
		step(summary, v, func(ctx context.Context, c *etcd.Client) error { return d.defragment(ctx, c, v) })
	}
	if len(alarms) > 0 {
		step("disarm the space alarm", leader, func(ctx context.Context, c *etcd.Client) error { return disarm(ctx, c, alarms) })
	}
	// Only a plan has notes, so it takes another to tell the sizes.
	plan.Add(d.Address, "", change.Change{Replans: true, Do: func(context.Context) error { return nil }})
	return plan
}

func (d *Defrag) defragment(ctx context.Context, c *etcd.Client, v voter) error {
	if _, err := c.Defragment(ctx, v.URL); err != nil {
		return err
	}
	return change.Poll(ctx, time.Minute, func() (bool, error) {
		if err := c.Serves(ctx); err != nil {
			return false, err
		}
		after, err := c.Status(ctx, v.URL)
		if err != nil {
			return false, err
		}
		d.sizes = append(d.sizes, fmt.Sprintf("%s went from %s to %s", v.name, byteSize(v.status.DbSize), byteSize(after.DbSize)))
		return true, nil
	})
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

// observe returns every voter, the leader last, and the space alarms.
func (d *Defrag) observe(ctx context.Context) (voters []voter, alarms []*pb.AlarmMember, err error) {
	endpoints, err := d.Route.Endpoints(ctx)
	if err != nil {
		return nil, nil, err
	}
	var members []*pb.Member
	for _, e := range endpoints {
		err = errors.Join(err, onMember(ctx, e, 3*etcd.ProbeTimeout, func(ctx context.Context, c *etcd.Client) error {
			status, err := c.Status(ctx, e.URL)
			if err != nil || status.IsLearner {
				return err
			}
			if err := c.Serves(ctx); err != nil {
				return err
			}
			list, err := c.MemberList(ctx)
			if err != nil {
				return err
			}
			raised, err := c.AlarmList(ctx)
			if err != nil {
				return err
			}
			members, alarms = list.Members, slices.DeleteFunc(raised.Alarms, func(a *pb.AlarmMember) bool { return a.Alarm != pb.AlarmType_NOSPACE })
			voters = append(voters, voter{Endpoint: e, status: status})
			return nil
		}))
	}
	for _, m := range members {
		if at := slices.IndexFunc(voters, func(v voter) bool { return v.status.Header.MemberId == m.ID }); at >= 0 {
			voters[at].name = m.Name
		} else if !m.IsLearner {
			err = errors.Join(err, fmt.Errorf("member %s does not serve, or is not in the files", m.Name))
		}
	}
	if err != nil || len(voters) == 0 {
		return nil, nil, change.Errorf(change.Held, "defrag takes each member away in turn, so it needs all of them up: %v", err)
	}
	if at := slices.IndexFunc(voters, func(v voter) bool { return v.status.Leader == v.status.Header.MemberId }); at >= 0 {
		voters[at], voters[len(voters)-1] = voters[len(voters)-1], voters[at]
	}
	return voters, alarms, nil
}

func compact(ctx context.Context, c *etcd.Client) error {
	now, err := c.Get(ctx, "health", clientv3.WithCountOnly())
	if err != nil {
		return err
	}
	if _, err = c.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); etcd.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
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
