package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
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
	etcd.Member
	// Self marks the member whose host looked.
	Self bool
	// Silent is why the peer port did not answer, or nil.
	Silent   error
	Versions etcd.Versions
	// Serves is set by Examine only.
	Serves bool
}

// Configured returns the members that the settings name in initial_cluster.
func Configured(s flags.Settings) (members []etcd.Member) {
	for _, entry := range s.List("initial_cluster") {
		name, peerURL, _ := strings.Cut(entry, "=")
		if at := slices.IndexFunc(members, func(m etcd.Member) bool { return m.Name == name }); at >= 0 {
			members[at].PeerURLs = append(members[at].PeerURLs, peerURL)
		} else {
			members = append(members, etcd.Member{Name: name, PeerURLs: []string{peerURL}})
		}
	}
	return members
}

// Survey asks peer ports alone, so it needs neither a quorum nor a login.
func Survey(ctx context.Context, a Access, s flags.Settings, running bool) View {
	own := URLs(s, "initial_advertise_peer_urls")
	isSelf := func(m etcd.Member) bool {
		return slices.ContainsFunc(m.PeerURLs, func(u string) bool { return slices.Contains(own, u) })
	}
	members, listed := Configured(s), false
	if a.Secluded {
		members = []etcd.Member{{Name: s.Text("name"), PeerURLs: own, ClientURLs: URLs(s, "advertise_client_urls")}}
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
	v := View{Peers: make([]Peer, len(members)), Listed: listed}
	known := slices.ContainsFunc(members, isSelf)
	var probes sync.WaitGroup
	for i, m := range members {
		p := &v.Peers[i]
		p.Member, p.Self = m, isSelf(m) || (!known && m.Name == s.Text("name"))
		probes.Go(func() {
			endpoint := a.Peer
			if !p.Self && len(m.PeerURLs) > 0 {
				endpoint.URL = m.PeerURLs[0]
			}
			if p.Silent = errStopped; running || !p.Self {
				p.Versions, p.Silent = endpoint.PeerVersions(ctx)
			}
		})
	}
	probes.Wait()
	return v
}

var errStopped = errors.New("it is not running")

// askForList returns the list of the peer that has seen the most members join.
func askForList(ctx context.Context, a Access, peers []etcd.Member) []etcd.Member {
	lists := make([][]etcd.Member, len(peers))
	var asks sync.WaitGroup
	for i, p := range peers {
		asks.Go(func() { lists[i], _, _ = at(a.Peer, p.PeerURLs[0]).PeerMembers(ctx) })
	}
	asks.Wait()
	return etcd.Fullest(lists)
}

// Examine adds to a survey which members serve.
func (v View) Examine(ctx context.Context, a Access) {
	var probes sync.WaitGroup
	for i := range v.Peers {
		p := &v.Peers[i]
		if p.Silent != nil {
			continue
		}
		probes.Go(func() {
			endpoint, reachable := p.endpoint(a)
			if !reachable {
				// Its clients are elsewhere, so its peer port has to speak for it.
				p.Serves = p.Served()
				return
			}
			p.Serves = Serves(ctx, endpoint) == nil
		})
	}
	probes.Wait()
}

// endpoint is the peer's client port as reached from the host that looked.
func (p Peer) endpoint(a Access) (e etcd.Endpoint, reachable bool) {
	if p.Self {
		return a.Client, true
	}
	for _, u := range p.ClientURLs {
		if !IsLoopback(u) || slices.ContainsFunc(p.PeerURLs, IsLoopback) {
			return at(a.Client, u), true
		}
	}
	return e, false
}

// Serves returns nil when the member has joined its cluster and has a quorum.
// A learner serves no linearizable read, and a member may turn away every
// certificate at hand; both answer only once they have joined.
func Serves(ctx context.Context, e etcd.Endpoint) error {
	c, err := etcd.Open(e)
	if err != nil {
		return err
	}
	defer c.Close()
	return serves(ctx, c)
}

func serves(ctx context.Context, c *etcd.Client) error {
	if err := c.Serves(ctx); !etcd.Rejected(err) && !etcd.Is(err, rpctypes.ErrGRPCNotSupportedForLearner) {
		return err
	}
	return nil
}

// Self returns the member whose host looked, or nil if the cluster lacks it.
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
func (v View) Quorum() int { return v.Size()/2 + 1 }

// Missing names the peers that do not answer, with the address and the cause.
func (v View) Missing() string {
	var missing []string
	for _, p := range v.Peers {
		if p.Silent != nil && !p.Self {
			missing = append(missing, fmt.Sprintf("%s at %s (%s)", p.Label(), strings.Join(p.PeerURLs, ","), shortReason(p.Silent)))
		}
	}
	return strings.Join(missing, ", ")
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
		if p.Silent == nil {
			servers = append(servers, p.Versions.Server)
			if c := p.Versions.Cluster; c != nil && (cluster == nil || cluster.LessThan(*c)) {
				cluster = c
			}
		}
	}
	return servers, cluster
}

// Look tells whether a running member serves. One that lacks peers would keep a
// read waiting until its timeout, so the peer ports are asked in the meantime.
func Look(ctx context.Context, a Access, s flags.Settings) error {
	if a.Proxy {
		return proxyServes(ctx, a)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read := make(chan error, 1)
	go func() { read <- Serves(ctx, a.Client) }()
	select {
	case err := <-read:
		if err == nil {
			return nil
		}
		read <- err
	case <-time.After(500 * time.Millisecond):
	}
	v := Survey(ctx, a, s, true)
	select {
	case err := <-read:
		if err == nil {
			return nil
		}
		read <- err
	default:
	}
	if self := v.Self(); self != nil && errors.Is(self.Silent, host.ErrDialForbidden) {
		return self.Silent
	}
	if v.Voters(func(p Peer) bool { return p.Silent == nil || p.Self }) < v.Quorum() && len(v.Peers) > 0 {
		return &LacksPeers{v.Missing()}
	}
	return <-read
}

// LacksPeers is a member that runs, and cannot reach enough others for a quorum.
type LacksPeers struct{ Missing string }

func (e *LacksPeers) Error() string { return "waiting for a quorum: cannot reach " + e.Missing }

func proxyServes(ctx context.Context, a Access) error {
	listeners := Listeners(flags.Settings{}.With("proxy", "on").With("listen_client_urls", a.Client.URL))
	for _, l := range listeners {
		conn, err := a.Client.Dial(ctx, "tcp", l.String())
		if err != nil {
			return err
		}
		conn.Close()
	}
	return nil
}
