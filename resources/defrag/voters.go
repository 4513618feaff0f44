package defrag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
)

// voter is a member that served when the plan was made.
type voter struct {
	site.Placement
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

// probed is what the voters that serve say.
type probed struct {
	placements []site.Placement
	// voters has the leader last.
	voters []voter
	// alarms are the NOSPACE alarms.
	alarms []*pb.AlarmMember
	state  planner.State
}

func (v voter) id() uint64 { return v.status.Header.MemberId }

// probeVoters fails unless the planner lets each voter be taken away. With an error, it still returns the voters that serve.
func probeVoters(ctx context.Context, placements []site.Placement) (_ probed, err error) {
	var voters []voter
	var alarms []*pb.AlarmMember
	var members []*pb.Member
	var unreachable error
	for _, p := range placements {
		unreachable = errors.Join(unreachable, p.Unreachable)
		if !p.Runs() {
			continue
		}
		e := p.Client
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
			voters = append(voters, voter{Placement: p, status: status})
			return nil
		}))
	}
	if len(voters) == 0 {
		return probed{}, change.NoQuorum.Errorf(change.Held, "cannot defragment: %w", errors.Join(errors.New("no voter serves"), err, unreachable))
	}
	state := planner.State{Quorum: true, Leader: voters[0].status.Leader}
	for _, m := range members {
		at := slices.IndexFunc(voters, func(v voter) bool { return v.id() == m.ID })
		if at >= 0 {
			voters[at].name = m.Name
		}
		state.Entries = append(state.Entries, planner.Entry{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, Learner: m.IsLearner, Up: at >= 0})
	}
	planner.SortForRoll(voters, func(v voter) (bool, bool) { return true, v.id() == state.Leader })
	now := probed{placements: placements, voters: voters, alarms: alarms, state: state}
	if _, refusal := state.MayTakeAway(planner.ToDefragment, voters[0].id()); refusal != nil {
		refusal = fmt.Errorf("%w. A member that is not in the files counts as down", refusal)
		return now, errors.Join(refusal, err, unreachable)
	}
	return now, nil
}

func (v voter) describe() string {
	return fmt.Sprintf("defragment %s (%s, %s in use)", v.name, byteSize(v.status.DbSize), byteSize(v.status.DbSizeInUse))
}
