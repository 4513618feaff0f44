package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/resources"
)

// take takes the first step of an observation.
func (c *Cluster) take(ctx context.Context, o *observation, step Step) error {
	// Founding checks nothing that time could change, and follows a long upload.
	if step.Kind != Found && time.Since(o.ended) > freshFor {
		return lookAgain(ctx)
	}
	c.stepped = true
	err := o.take(ctx, step)
	if err != nil && !o.state.Quorum {
		c.outlook.Store(int32(resources.Broken))
	}
	return err
}

func (o *observation) take(ctx context.Context, step Step) error {
	nodes := make([]*node, len(step.Nodes))
	for i, at := range step.Nodes {
		nodes[i] = o.nodes[at]
	}
	switch step.Kind {
	case Found:
		return o.found(ctx, nodes)
	case Start:
		return o.start(ctx, nodes)
	case Snapshot:
		return o.snapshot(ctx)
	case MoveLeader:
		return o.moveLeader(ctx, step.Member)
	case Restart:
		return o.restart(ctx, step.Nodes[0])
	case AwaitVersion:
		level, _ := o.versions().Level()
		n := o.where((*node).votes)[0]
		return member.AwaitClusterVersion(ctx, n.access.Peer, level, n.Timeout)
	case AddLearner:
		return o.addLearner(ctx, nodes[0])
	case Join:
		return o.join(ctx, step.Nodes[0])
	case Promote:
		return o.promote(ctx, step.Nodes[0], step.Member)
	case Remove:
		return o.remove(ctx, step.Member)
	}
	return nodes[0].retire(ctx)
}

// keepsDefinition reports whether a stopped node starts as it was. A new version
// or peer URL has to wait for a snapshot or a member update, which need a quorum.
func (o *observation) keepsDefinition(at int) bool {
	n, state := o.nodes[at], o.state.Nodes[at]
	return n.wanted == nil || ((state.Upgrades || state.Moved) && n.State.Defined)
}

func (o *observation) start(ctx context.Context, nodes []*node) error {
	service := func(n *node) providers.Service {
		if o.keepsDefinition(slices.Index(o.nodes, n)) {
			return n.asDefined()
		}
		return n.want.Service
	}
	previous := map[*node]*providers.Service{}
	for _, n := range nodes {
		n.KeepPrevious()
		previous[n] = n.Previous(service(n))
	}
	failed := make([]error, len(nodes))
	_ = all(nodes, func(n *node) error {
		failed[slices.Index(nodes, n)] = n.StartAs(ctx, service(n))
		return nil
	})
	err := all(nodes, func(n *node) error {
		at := slices.Index(nodes, n)
		if failed[at] == nil {
			// Where the others are too few, the next observation says so.
			failed[at] = n.AwaitOrPutBack(ctx, service(n), previous[n], member.Patience{Brief: !o.state.Quorum})
		}
		if change.ClassOf(failed[at]) == change.Waiting {
			return nil
		}
		return failed[at]
	})
	if !o.state.Quorum && slices.Contains(failed, nil) && !slices.ContainsFunc(nodes, func(n *node) bool { return previous[n] != nil }) {
		// With the quorum back, the member list tells whether one that exited still belongs.
		return nil
	}
	return err
}

func (o *observation) restart(ctx context.Context, at int) error {
	n, e := o.nodes[at], o.state.entryOf(at)
	wanted := o.state.Nodes[at].PeerURL
	n.KeepPrevious()
	previous := n.Previous(n.want.Service)
	if e.PeerURL != wanted {
		if err := o.updatePeerURL(ctx, e.ID, wanted); err != nil {
			return err
		}
	}
	err := n.Restart(ctx, n.want.Service, member.Patience{})
	if err != nil && e.PeerURL != wanted && previous != nil && ctx.Err() == nil {
		err = errors.Join(err, o.updatePeerURL(ctx, e.ID, e.PeerURL))
	}
	if err != nil {
		return fmt.Errorf("member %s: %w", n.label(), err)
	}
	return nil
}

func (o *observation) moveLeader(ctx context.Context, to uint64) error {
	at := slices.IndexFunc(o.listed, func(m etcd.Member) bool { return m.ID == o.state.Leader })
	if at == none {
		return lookAgain(ctx)
	}
	endpoint, _ := o.through(o.listed[at])
	leader, err := o.open(endpoint)
	if err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := leader.MoveLeader(call, to); etcd.Denied(err) {
		return err
	} else if err != nil {
		return change.Errorf(change.Outdated, "leadership did not move: %s", etcd.Reason(err))
	}
	// The next observation must not meet a member that still names the old leader.
	return all(o.where((*node).votes), func(n *node) error {
		_ = change.Poll(ctx, etcd.ProbeTimeout, func() (bool, error) {
			status, err := n.client.Status(call, n.access.Client.URL)
			return err != nil || (status.Leader != 0 && status.Leader != o.state.Leader), nil
		})
		return nil
	})
}

// retire leaves a node with nothing that could start or speak for the cluster.
func (n *node) retire(ctx context.Context) error {
	if err := n.Remove(ctx); err != nil {
		return err
	}
	if err := n.SetAside(ctx); err != nil {
		return err
	}
	var files []string
	if n.wanted == nil {
		for _, s := range sides {
			_, key := n.caPaths(s)
			files = append(files, key)
		}
		files = append(files, pkiDir(n.Facts.Layout, n.name))
	}
	// The identity goes last: while it is there, the node is retired again.
	for _, file := range append(files, n.identityPath()) {
		if err := n.site.RemoveAll(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
