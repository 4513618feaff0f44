package cluster

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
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
		return o.moveLeader(ctx, step)
	case Restart:
		return o.restart(ctx, step)
	case AwaitVersion:
		level, _ := o.versions().Level()
		n := o.where((*node).votes)[0]
		return member.AwaitClusterVersion(ctx, n.access.Peer, level, n.Timeout)
	case AddLearner:
		return o.addLearner(ctx, step)
	case Join:
		return o.join(ctx, step.Nodes[0])
	case Promote:
		return o.promote(ctx, step)
	case Remove:
		return o.remove(ctx, step)
	case RaftSnapshot:
		return o.forceRaftSnapshot(ctx)
	}
	return o.retire(ctx, nodes[0])
}

// retire leaves word of where the cluster is, for whoever applies older files to this host.
func (o *observation) retire(ctx context.Context, n *node) error {
	delete(o.failed, n.label())
	if err := o.syncRemoval(ctx, 0); err != nil {
		return err
	}
	if err := n.NotePeers(ctx, o.roster()); err != nil {
		return err
	}
	return n.retire(ctx)
}

func (o *observation) moveLeader(ctx context.Context, step Step) error {
	at := slices.IndexFunc(o.listed, func(m etcd.Member) bool { return m.ID == o.state.Leader })
	if at == none {
		return lookAgain(ctx)
	}
	endpoint, _ := o.through(o.listed[at])
	leader, err := o.open(endpoint)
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
	// A restore that was killed may have left a copy of every key.
	files := []string{path.Join(n.Has.DataDir, "member") + member.StagedSuffix}
	if n.Has.WALDir != "" {
		files = append(files, n.Has.WALDir+member.StagedSuffix)
	}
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
