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

// Orphan is a member whose service or cluster has left the files. Its
// host's description says what the Spec cannot.
type Orphan struct {
	Address string
	Spec    *spec.Member
	Site    *site.Site
	// Taken are the units of the members that the files put on the same host.
	Taken []string
}

// Orphans are removed together, since they may share binaries. Their data stays, and
// no cluster's membership is changed.
type Orphans struct {
	Members []Orphan
	// Declared are the members that the files still have.
	Declared []Listener
}

func (all Orphans) Plan(ctx context.Context) (plan change.Plan) {
	removals, stopping := make([]site.Removal, len(all.Members)), make([]*member.Instance, len(all.Members))
	listeners := slices.Clone(all.Declared)
	for i, o := range all.Members {
		m, err := member.Observe(ctx, o.Site.Machine, o.Spec)
		if err == nil {
			removals[i], err = o.removal(ctx, m, &plan)
		}
		if err != nil {
			plan.Fail(o.Address, err)
		} else if len(removals[i].Stop) > 0 {
			stopping[i] = m
			listeners = append(listeners, Listener{Site: o.Site, PeerURLs: m.CurrentSettings.URLs("initial_advertise_peer_urls"), Leaves: true})
		}
	}
	for i, o := range all.Members {
		if stopping[i] == nil {
			continue
		}
		if err := o.keepsQuorum(ctx, stopping[i], listeners); err != nil {
			plan.Fail(o.Address, err)
			continue
		}
		if o.Spec.Cluster == "" && len(spec.InitialCluster(stopping[i].CurrentSettings)) > 1 {
			plan.Notef(o.Address, change.Warning, "its peers still count it as a voter: "+
				"if they stay, run `etcdctl member remove ID`, with its ID from `etcdctl member list`")
		}
		// One at a time: a leader that stops waits many seconds to transfer leadership to a
		// peer that is stopping too.
		plan.Add(o.Address, "", removals[i].Stop...)
	}
	// A member that could not be observed may still run the binaries.
	if len(plan.Problems) == 0 {
		for i, o := range all.Members {
			plan.Add(o.Address, "", removals[i].Afterwards...)
		}
	}
	return plan
}

func (all Orphans) Destroy(ctx context.Context, _ bool) change.Plan { return all.Plan(ctx) }

func (o Orphan) removal(ctx context.Context, m *member.Instance, plan *change.Plan) (site.Removal, error) {
	switch {
	case m.Description == nil || m.Description.Cluster != o.Spec.Cluster:
		// Whatever has the name now is not what was recorded.
		return site.Removal{}, nil
	case slices.Contains(o.Taken, m.Current.Unit):
		plan.Notef(o.Address, change.Warning, "%s stays, since the files declare it for another member", m.Current.Unit)
		return site.Removal{}, nil
	}
	removal, err := o.Site.PlanRemoval(ctx, m, false, false)
	if len(removal.Stop) > 0 && m.HasData {
		plan.Notef(o.Address, change.Remark, "the data in %s is kept", m.Current.DataDir)
	}
	return removal, err
}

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
