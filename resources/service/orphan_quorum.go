package service

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Listener is where a member of some cluster listens for its peers.
type Listener struct {
	Site     *site.Site
	PeerURLs []string
	// Leaves is true for a member that the run stops.
	Leaves bool
}

// holds reports whether a peer, as seen from a site, is the member that listens here.
func (s Listener) holds(from *site.Site, p probe.Peer) bool {
	// The scheme changes when a cluster takes on TLS.
	hostPort := func(raw string) string {
		if u, err := url.Parse(raw); err == nil && u.Host != "" {
			return u.Host
		}
		return raw
	}
	return slices.ContainsFunc(p.PeerURLs, func(seen string) bool {
		return (s.Site == from || !spec.IsLoopback(seen)) &&
			slices.ContainsFunc(s.PeerURLs, func(own string) bool { return hostPort(own) == hostPort(seen) })
	})
}

// keepsQuorum refuses to stop a running member if that, with the others that
// leave, takes the quorum from a member that stays.
func (o Orphan) keepsQuorum(ctx context.Context, m *member.Instance, listeners []Listener) error {
	if !m.State.Running || spec.IsProxy(m.CurrentSettings) || !slices.ContainsFunc(listeners, func(s Listener) bool { return !s.Leaves }) {
		return nil
	}
	listens := func(p probe.Peer, leaves bool) bool {
		return slices.ContainsFunc(listeners, func(s Listener) bool { return s.Leaves == leaves && s.holds(o.Site, p) })
	}
	access := m.Access(ctx, m.CurrentSettings)
	view := probe.Peers(ctx, access, m.CurrentSettings, true)
	if !slices.ContainsFunc(view.Peers, func(p probe.Peer) bool { return !p.Self && listens(p, false) }) {
		return nil
	}
	view = view.WithServing(ctx, access)
	if _, err := view.MayTakeAway(planner.ToStop, func(p probe.Peer) bool { return listens(p, true) }); err != nil {
		return change.Refuse("%w, and the files still have this cluster. %s", err, quorumRemedy(view))
	}
	return nil
}

// quorumRemedy deals with a voter that is down first: until then, etcd refuses to
// remove one that serves.
func quorumRemedy(view probe.View) string {
	for _, p := range view.Peers {
		if !p.Serves && !p.Learner {
			return fmt.Sprintf("Bring back %s, which is down, or remove it for good with `etcdctl member remove %x`. Then prune again", p.Label(), p.ID)
		}
	}
	return fmt.Sprintf("Take this member out with `etcdctl member remove %x`, then prune again", view.Self().ID)
}
