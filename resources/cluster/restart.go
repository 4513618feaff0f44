package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
)

// keepsDefinition reports whether a stopped node starts as it was. A new version
// or peer URL has to wait for a snapshot or a member update, which need a quorum.
func (o *observation) keepsDefinition(at int) bool {
	n, state := o.nodes[at], o.state.Nodes[at]
	return n.wanted == nil || n.unmoved != nil || ((state.Upgrades || state.Moved) && n.State.Defined)
}

// startsAs is the service that a stopped node starts as.
func (o *observation) startsAs(ctx context.Context, n *node) (providers.Service, error) {
	s := n.Has
	s.Manual = false
	switch {
	case !o.keepsDefinition(slices.Index(o.nodes, n)):
		return n.want.Service, nil
	case !n.Relocated:
		return s, nil
	}
	// Its old settings and version, on the directories that the data is in now.
	settings := n.Actual.Without("data_dir", "wal_dir")
	if n.settings.Has("data_dir") {
		settings = settings.With("data_dir", n.settings.Text("data_dir"))
	}
	there := *n
	if n.unmoved != nil {
		there.Member = n.WhereItsDataIs()
	}
	w, err := there.render(ctx, providers.Etcd{Version: s.Version, Program: s.Program, Image: s.Image}, settings)
	return w.Service, err
}

func (o *observation) start(ctx context.Context, nodes []*node) error {
	services, previous := make([]providers.Service, len(nodes)), make([]*providers.Service, len(nodes))
	failed := make([]error, len(nodes))
	_ = all(nodes, func(n *node) error {
		at := slices.Index(nodes, n)
		if services[at], failed[at] = o.startsAs(ctx, n); failed[at] == nil {
			n.KeepPrevious()
			previous[at] = n.Previous(services[at])
			failed[at] = n.StartAs(ctx, services[at])
		}
		return nil
	})
	return all(nodes, func(n *node) error {
		at := slices.Index(nodes, n)
		err := failed[at]
		if err == nil {
			// Where the others are too few, the next observation says so.
			err = n.AwaitOrPutBack(ctx, services[at], previous[at], member.Patience{Brief: !o.state.Quorum})
		}
		if change.ClassOf(err) == change.Waiting || o.noteFailure(n, err) {
			return nil
		}
		return err
	})
}

// noteFailure leaves a member that was down and stays down to the planner, which goes on without it.
func (c *Cluster) noteFailure(n *node, err error) bool {
	failure, ok := member.FailureIn(err)
	if ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.failed == nil {
			c.failed = map[string]member.Failure{}
		}
		c.failed[n.label()] = failure
	}
	return ok
}

func (o *observation) restart(ctx context.Context, step Step) error {
	at := step.Nodes[0]
	n, e := o.nodes[at], o.state.entryOf(at)
	wanted := o.state.Nodes[at].PeerURL
	checks := member.Checks{BeforeStop: func(ctx context.Context) error { return o.confirm(ctx, step) }}
	updated := false
	if e.PeerURL != wanted {
		checks.BeforeStop = func(ctx context.Context) error {
			err := o.updatePeerURL(ctx, step, e.ID, wanted)
			updated = err == nil
			return err
		}
	}
	if o.state.Quorum && (e.PeerURL != wanted || o.state.Nodes[at].Moved) {
		// A member that nobody can dial still serves, over the connections that it makes itself. Two such cannot talk.
		peers := o.where(func(other *node) bool { return other != n && other.votes() })
		if err := o.checkMovedPeers(ctx, peers, n); err != nil {
			return err
		}
		checks.AfterStart = func(ctx context.Context) error { return reachPeer(ctx, n, wanted, peers, meshTime) }
	}
	n.KeepPrevious()
	previous := n.Previous(n.want.Service)
	err := n.RestartChecked(ctx, n.want.Service, member.Patience{}, checks)
	if err == nil {
		return nil
	}
	var undoErr error
	if updated && previous != nil && ctx.Err() == nil {
		undoErr = o.updatePeerURL(ctx, Step{}, e.ID, e.PeerURL)
	}
	if undoErr == nil && !e.Up && o.noteFailure(n, err) {
		return nil
	}
	size, _ := o.state.voters(0)
	_, others := o.state.voters(e.ID)
	if failure, down := member.FailureIn(err); down && failure.Damaged() && others >= quorumOf(size) {
		err = fmt.Errorf("%w\n%s", err, n.replaceAdvice())
	}
	return fmt.Errorf("member %s: %w", n.label(), errors.Join(err, undoErr))
}

// checkMovedPeers dials the members that keep their peer URL from the host of one that is about to change its own. A
// run that was killed may have left one of them at a port that is blocked.
func (o *observation) checkMovedPeers(ctx context.Context, peers []*node, from *node) error {
	return all(peers, func(to *node) error {
		if to.wanted == nil || to.peerURL() != to.wanted.PeerURL(o.TLS.Enabled) {
			return nil
		}
		return reachPeer(ctx, to, to.peerURL(), []*node{from}, meshTime)
	})
}
