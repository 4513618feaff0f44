package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
)

// View is a cluster as seen from one member's host.
type View struct {
	Peers []Peer
	// Listed is true when the peers are a running member's list, and not just
	// what the settings say.
	Listed bool
}

// Peer is one member in a View.
type Peer struct {
	etcd.ListedMember
	// Self marks the member whose host the view is from.
	Self bool
	// Unreachable is why the peer port did not answer, or nil.
	Unreachable error
	Versions    etcd.Versions
	// Serves is set by WithServing only.
	Serves bool
}

// Peers asks peer ports alone, so it needs neither a quorum nor a login.
func Peers(ctx context.Context, a Access, s flags.Settings, running bool) View {
	own := s.URLs("initial_advertise_peer_urls")
	isSelf := func(m etcd.ListedMember) bool {
		return slices.ContainsFunc(m.PeerURLs, func(u string) bool { return slices.Contains(own, u) })
	}
	members, listed := spec.InitialCluster(s), false
	if a.Isolated {
		members = []etcd.ListedMember{{Name: s.Text("name"), PeerURLs: own, ClientURLs: s.URLs("advertise_client_urls")}}
	} else if running {
		if list, _, err := a.Peer.PeerMembers(ctx); err == nil && len(list) > 0 {
			members, listed = list, true
		}
	}
	if !listed {
		others := slices.DeleteFunc(slices.Clone(members), isSelf)
		if list := askForList(ctx, a, others); list != nil {
			members, listed = list, true
		}
	}
	known := slices.ContainsFunc(members, isSelf)
	return View{Listed: listed, Peers: parallel.Map(members, func(m etcd.ListedMember) Peer {
		p, endpoint := Peer{ListedMember: m, Self: isSelf(m) || (!known && m.Name == s.Text("name"))}, a.Peer
		if !p.Self && len(m.PeerURLs) > 0 {
			endpoint = withURL(endpoint, m.PeerURLs[0])
		}
		if p.Self && !running {
			p.Unreachable = ErrStopped
		} else {
			p.Versions, p.Unreachable = endpoint.PeerVersions(ctx)
		}
		return p
	})}
}

// ErrStopped is why a member that is known not to run is not asked.
var ErrStopped = errors.New("it is not running")

// endpoint is the peer's client port as reached from the view's host.
func (p Peer) endpoint(a Access) (e etcd.Endpoint, reachable bool) {
	if p.Self {
		return a.Client, true
	}
	for _, u := range p.ClientURLs {
		if !spec.IsLoopback(u) || slices.ContainsFunc(p.PeerURLs, spec.IsLoopback) {
			return withURL(a.Client, u), true
		}
	}
	return e, false
}

// Self returns the member whose host the view is from, or nil if the cluster lacks it.
func (v View) Self() *Peer {
	if at := slices.IndexFunc(v.Peers, func(p Peer) bool { return p.Self }); at >= 0 {
		return &v.Peers[at]
	}
	return nil
}

// Voters counts the voting members that meet a condition.
func (v View) Voters(condition func(Peer) bool) (n int) {
	for _, p := range v.Peers {
		if !p.Learner && condition(p) {
			n++
		}
	}
	return n
}

// Size is the number of voters.
func (v View) Size() int { return v.Voters(func(Peer) bool { return true }) }

// Quorum is the number of voters that a write needs.
func (v View) Quorum() int { return planner.Quorum(v.Size()) }

// Missing names the peers that do not answer, with the address and the cause.
func (v View) Missing() string {
	var missing []string
	for _, p := range v.Peers {
		if p.Unreachable != nil && !p.Self {
			missing = append(missing, fmt.Sprintf("%s at %s (%s)", p.Label(), strings.Join(p.PeerURLs, ","), shortReason(p.Unreachable)))
		}
	}
	return strings.Join(missing, ", ")
}

// Silent is the view without the peers that were reached, or whose name or proxy is at fault.
func (v View) Silent() View {
	v.Peers = slices.DeleteFunc(slices.Clone(v.Peers), func(p Peer) bool { return CauseOf(p.Unreachable) != Unknown })
	return v
}

// ViewOf names the members of a list, and says nothing of their state.
func ViewOf(list []etcd.ListedMember, ownURL string) (v View) {
	for _, m := range list {
		v.Peers = append(v.Peers, Peer{ListedMember: m, Self: slices.Contains(m.PeerURLs, ownURL)})
	}
	return v
}

func shortReason(err error) string {
	reason := etcd.Reason(err)
	if _, after, ok := strings.Cut(reason, "connect: "); ok {
		return after
	}
	return reason
}

// Versions returns what the members that answer run, and the cluster's version.
func (v View) Versions() (servers []semver.Version, cluster *semver.Version) {
	for _, p := range v.Peers {
		if p.Unreachable == nil {
			servers = append(servers, p.Versions.Server)
			if c := p.Versions.Cluster; c != nil && (cluster == nil || cluster.LessThan(*c)) {
				cluster = c
			}
		}
	}
	return servers, cluster
}

// JoinSettings are a new member's, with the list that etcd insists on.
func JoinSettings(s flags.Settings, view View) flags.Settings {
	var entries []string
	for _, p := range view.Peers {
		name := p.Label()
		if p.Self {
			name = s.Text("name")
		} else if name == s.Text("name") || slices.ContainsFunc(entries, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			// etcd would merge two members of one name, as there are during a move.
			name = fmt.Sprintf("%x", p.ID)
		}
		for _, u := range p.PeerURLs {
			entries = append(entries, name+"="+u)
		}
	}
	return s.Without("force_new_cluster").With("initial_cluster", strings.Join(entries, ",")).With("initial_cluster_state", "existing")
}

// askForList returns the list of the peer that has seen the most members join.
func askForList(ctx context.Context, a Access, peers []etcd.ListedMember) []etcd.ListedMember {
	return etcd.Fullest(parallel.Map(peers, func(p etcd.ListedMember) []etcd.ListedMember {
		list, _, _ := withURL(a.Peer, p.PeerURLs[0]).PeerMembers(ctx)
		return list
	}))
}

// WithServing adds to the view which members serve.
func (v View) WithServing(ctx context.Context, a Access) View {
	v.Peers = parallel.Map(v.Peers, func(p Peer) Peer {
		if endpoint, reachable := p.endpoint(a); p.Unreachable == nil && reachable {
			p.Serves = Serves(ctx, endpoint) == nil
		} else if p.Unreachable == nil {
			// The peer's clients are elsewhere, so its peer port has to speak for it.
			p.Serves = p.Served()
		}
		return p
	})
	return v
}

// HasQuorum reports whether some voter serves.
func (v View) HasQuorum() bool { return v.Voters(func(p Peer) bool { return p.Serves }) > 0 }

// MayTakeAway asks the planner about the view's own member, together with the peers that also selects. also may be nil.
func (v View) MayTakeAway(why planner.Absence, also func(Peer) bool) (planner.Margin, error) {
	state := planner.State{Quorum: v.HasQuorum()}
	var self uint64
	var others []uint64
	for i, p := range v.Peers {
		// A member that only the settings name has no ID of etcd's.
		id := uint64(i + 1)
		state.Entries = append(state.Entries, planner.Entry{ID: id, Name: p.Label(), PeerURLs: p.PeerURLs, Learner: p.Learner, Up: p.Serves})
		if p.Self {
			self = cmp.Or(self, id)
		} else if also != nil && also(p) {
			others = append(others, id)
		}
	}
	return state.MayTakeAway(why, self, others...)
}
