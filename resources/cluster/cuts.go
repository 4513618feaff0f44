package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
)

// cutTime allows for a second attempt to connect.
const cutTime = 3 * time.Second

// addCutsIfLeaderMoves spares a run that moves no leadership the connections that addCuts makes.
func (o *observation) addCutsIfLeaderMoves(ctx context.Context) {
	moves := false
	o.state.Forecast(func(_ planner.State, step planner.Step) { moves = moves || step.Kind == planner.TransferLeadership })
	if moves {
		o.addCuts(ctx)
	}
}

// Cuts observes afresh which followers cannot connect to each other.
func (c *Cluster) Cuts(ctx context.Context) ([]planner.Cut, error) {
	o, err := c.observe(ctx)
	if err != nil {
		return nil, err
	}
	o.addCuts(ctx)
	return o.state.Cuts, nil
}

// addCuts finds the followers that cannot connect to each other. Both are healthy to etcd.
func (o *observation) addCuts(ctx context.Context) {
	followers := o.voters()
	at := slices.IndexFunc(followers, func(n *instance) bool { return n.memberID() == o.state.Leader })
	if at == planner.None {
		return
	}
	leader := followers[at]
	followers = slices.Delete(followers, at, at+1)
	var pairs [][2]*instance
	for i, a := range followers {
		for _, b := range followers[:i] {
			if a.site != b.site {
				pairs = append(pairs, [2]*instance{b, a})
			}
		}
	}
	faults := parallel.Map(pairs, func(pair [2]*instance) error { return o.checkLink(ctx, pair[0], pair[1], leader) })
	for i, fault := range faults {
		if fault != nil {
			o.state.Cuts = append(o.state.Cuts, planner.Cut{pairs[i][0].memberID(), pairs[i][1].memberID()})
		}
	}
	o.cuts = errors.Join(faults...)
}

func (o *observation) checkLink(ctx context.Context, a, b, leader *instance) error {
	// If the hosts cannot show the links that work either, members connect in another way, as through a proxy.
	if change.Poll(ctx, cutTime, func() (bool, error) {
		return link(ctx, a, b) == nil || link(ctx, a, leader) != nil || link(ctx, b, leader) != nil, nil
	}) == nil {
		return nil
	}
	err := link(ctx, a, b)
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s and %s cannot connect to each other. If one of them becomes the leader, the other stops serving.\n%w",
		a.name, b.name, cmp.Or(o.checkMesh(ctx, []*instance{a, b}, 0), err))
}

// link succeeds if either instance reaches the other's peer port, which is enough for etcd.
func link(ctx context.Context, a, b *instance) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	faults := parallel.Map([][2]*instance{{a, b}, {b, a}}, func(way [2]*instance) error {
		from, to := way[0], way[1].peerURL()
		if err := from.access.ReachPeer(ctx, to); err != nil {
			return fmt.Errorf("member %s gets this from %s: %s", from.Label(), to, etcd.Reason(err))
		}
		cancel()
		return nil
	})
	if slices.Contains(faults, nil) {
		return nil
	}
	return errors.Join(faults...)
}
