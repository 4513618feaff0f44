package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/providers"
)

// keepsDefinition reports whether a stopped instance starts as it was. A new version
// or peer URL has to wait for a snapshot or a member update, which need a quorum.
func (o *observation) keepsDefinition(at int) bool {
	n, state := o.instances[at], o.state.Instances[at]
	return n.declared == nil || n.desired.unmoved != nil || state.Foreign || state.Relocates || ((state.Upgrades || state.Moved) && n.member.State.Defined)
}

// startsAs is the service that a stopped instance starts as.
func (o *observation) startsAs(ctx context.Context, n *instance) (providers.Service, error) {
	s := n.member.Current
	s.Manual = false
	switch {
	case !o.keepsDefinition(slices.Index(o.instances, n)):
		return n.desired.service(), nil
	case n.declared != nil && n.desired.unmoved == nil && s.Contained() != n.desired.service().Contained() && !n.member.RunsAsFormer() &&
		(n.member.Relocated || !n.member.State.Defined):
		// A change of manager was cut short, and the old one cannot start it as it is.
		there := *n
		there.member = n.member.WithCurrentDirectories()
		w, err := there.render(ctx, n.desired.rendered.Etcd, n.desired.settings.Without("data_dir", "wal_dir"))
		return w.Service, err
	case !n.member.Relocated:
		return s, nil
	}
	// Its old settings and version, on the directories that the data is in now.
	settings := n.member.CurrentSettings.Without("data_dir", "wal_dir")
	if n.desired.settings.Has("data_dir") {
		settings = settings.With("data_dir", n.desired.settings.Text("data_dir"))
	}
	there := *n
	if n.desired.unmoved != nil || n.relocates() {
		there.member = n.member.WithCurrentDirectories()
	}
	w, err := there.render(ctx, providers.Etcd{Version: s.Version, Program: s.Program, Image: s.Image}, settings)
	return w.Service, err
}

func (o *observation) start(ctx context.Context, instances []*instance) error {
	services, previous := make([]providers.Service, len(instances)), make([]*providers.Service, len(instances))
	failed := make([]error, len(instances))
	parallel.Each(instances, func(at int, n *instance) {
		if services[at], failed[at] = o.startsAs(ctx, n); failed[at] == nil {
			n.member.KeepPrevious()
			previous[at] = n.member.Previous(services[at])
			failed[at] = n.member.StartAs(ctx, services[at])
		}
	})
	return site.ForEach(instances, func(n *instance) error {
		at := slices.Index(instances, n)
		err := failed[at]
		if err == nil {
			// Where the others are too few, the next observation says so.
			err = n.member.AwaitOrRollBack(ctx, services[at], previous[at], member.WaitOptions{GiveUpEarly: !o.state.Quorum})
		}
		if change.ClassOf(err) == change.Waiting || o.cluster.noteFailure(n, err) {
			return nil
		}
		return err
	})
}

// noteFailure leaves a member that was down and stays down to the planner, which goes on without it.
func (c *Cluster) noteFailure(n *instance, err error) bool {
	failure, ok := member.FailureIn(err)
	if ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.failed == nil {
			c.failed = map[string]member.Failure{}
		}
		c.failed[n.Label()] = failure
	}
	return ok
}

// restartChecks are for a step that stops a listed member. undo takes back a change of its peer URL.
func (o *observation) restartChecks(ctx context.Context, step planner.Step) (checks member.Checks, undo func() error, err error) {
	at := step.Instances[0]
	n, e := o.instances[at], o.state.EntryOf(at)
	peerURL := o.state.Instances[at].PeerURL
	checks.BeforeStop = func(ctx context.Context) error { return o.confirm(ctx, step) }
	updated := false
	if !e.HasURL(peerURL) {
		checks.BeforeStop = func(ctx context.Context) error {
			err := o.updatePeerURL(ctx, step, e.ID, peerURL)
			updated = err == nil
			return err
		}
	}
	if o.state.Quorum && (!e.HasURL(peerURL) || o.state.Instances[at].Moved) {
		// A member that nobody can connect to still serves, over the connections that it makes itself. Two such cannot talk.
		peers := o.where(func(other *instance) bool { return other != n && other.votes() })
		err = o.checkMovedPeers(ctx, peers, n)
		checks.AfterStart = func(ctx context.Context) error { return reachPeer(ctx, n, peerURL, peers, meshTime) }
	}
	return checks, func() error {
		if !updated || ctx.Err() != nil {
			return nil
		}
		return o.updatePeerURL(ctx, planner.Step{}, e.ID, e.PeerURLs...)
	}, err
}

func (o *observation) restart(ctx context.Context, step planner.Step) error {
	n, e := o.instances[step.Instances[0]], o.state.EntryOf(step.Instances[0])
	checks, undo, err := o.restartChecks(ctx, step)
	if err != nil {
		return err
	}
	n.member.KeepPrevious()
	previous := n.member.Previous(n.desired.service())
	if step.Kind == planner.MoveData {
		err = n.member.Move(ctx, n.desired.service(), checks)
	} else {
		err = n.member.Restart(ctx, n.desired.service(), member.WaitOptions{}, checks)
	}
	if err == nil {
		return nil
	}
	var undoErr error
	if previous != nil || (step.Kind == planner.MoveData && n.member.MovesData(n.desired.service())) {
		undoErr = undo()
	}
	if undoErr == nil && !e.Up && o.cluster.noteFailure(n, err) {
		return nil
	}
	_, needed := o.state.MayTakeAway(planner.ToStop, e.ID)
	if failure, down := member.FailureIn(err); down && failure.Damaged() && o.state.Quorum && needed == nil {
		err = fmt.Errorf("%w\n%s", err, o.adviseReplacing(n))
	}
	return fmt.Errorf("member %s: %w", n.Label(), errors.Join(err, undoErr))
}

// checkMovedPeers connects to the members that keep their peer URL from the host of one that is about to change its own. A
// run that was killed may have left one of them at a port that is blocked.
func (o *observation) checkMovedPeers(ctx context.Context, peers []*instance, from *instance) error {
	return site.ForEach(peers, func(to *instance) error {
		if to.declared == nil || to.peerURL() != to.declaredURL {
			return nil
		}
		return reachPeer(ctx, to, to.peerURL(), []*instance{from}, meshTime)
	})
}
