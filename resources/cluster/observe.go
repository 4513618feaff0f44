package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
)

// probe is what a running member said.
type probe struct {
	client *etcd.Client
	// unready is why it does not serve. A learner only has to answer.
	unready error
	status  *clientv3.StatusResponse
	// versions, list and clusterID come from the peer port.
	versions  *etcd.Versions
	list      []etcd.Member
	clusterID string
}

func (n *node) serves() bool { return n.seen() && n.client != nil && n.unready == nil }
func (n *node) votes() bool  { return n.serves() && !n.status.IsLearner }

// observe looks at the hosts, asks the members, and works out what each should be.
func (c *Cluster) observe(ctx context.Context) (*observation, error) {
	o, err := c.inquire(ctx)
	if err != nil {
		return nil, err
	}
	if err := o.intend(ctx); err != nil {
		return nil, errors.Join(err, o.unseen(false))
	}
	o.ended = time.Now()
	return o, nil
}

// inquire is observe without the files' wishes beyond the members' addresses.
func (c *Cluster) inquire(ctx context.Context) (*observation, error) {
	c.Close()
	o, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := all(o.where(isRunning), func(n *node) error { return o.ask(ctx, n) }); err != nil {
		return nil, err
	}
	if err := o.readList(ctx); err != nil {
		return nil, err
	}
	o.buildState(ctx)
	return o, context.Cause(ctx)
}

func (c *Cluster) open(e etcd.Endpoint) (*etcd.Client, error) {
	client, err := etcd.Open(e)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clients = append(c.clients, client)
	}
	return client, err
}

func (o *observation) ask(ctx context.Context, n *node) (err error) {
	if n.client, err = o.open(n.access.Client); err != nil {
		return err
	}
	var asks sync.WaitGroup
	var statusErr error
	asks.Go(func() { n.unready = n.client.Serves(ctx) })
	asks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		defer cancel()
		n.status, statusErr = n.client.Status(ctx, n.access.Client.URL)
	})
	asks.Go(func() {
		if v, err := n.access.Peer.PeerVersions(ctx); err == nil {
			n.versions = &v
		}
	})
	asks.Wait()
	if etcd.Denied(statusErr) && etcd.Learner(n.unready) {
		n.status, statusErr = n.learnerStatus(ctx)
	}
	switch {
	case etcd.Denied(statusErr):
		return change.Errorf(change.Held, "etcd turns etcdform away (%s): declare etcd_auth with the root_password, or give the cluster a username and password with the root role. If root_password is new, give etcd_auth username = \"root\" and the old one as password", etcd.Reason(statusErr))
	case statusErr != nil:
		n.unready = cmp.Or(n.unready, statusErr)
	case n.status.IsLearner:
		n.unready = nil
	}
	if !n.votes() {
		n.list, n.clusterID, _ = n.access.Peer.PeerMembers(ctx)
	}
	if n.status != nil {
		n.clusterID = fmt.Sprintf("%x", n.status.Header.ClusterId)
	}
	return nil
}

// learnerStatus asks the peer port: with auth on, a learner's client port wants a
// login for its status, and grants none.
func (n *node) learnerStatus(ctx context.Context) (*clientv3.StatusResponse, error) {
	list, clusterID, err := n.access.Peer.PeerMembers(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(list, func(m etcd.Member) bool { return slices.Contains(m.PeerURLs, n.peerURL()) })
	if at < 0 {
		return nil, errors.New("the learner has not caught up with its own joining")
	}
	id, err := strconv.ParseUint(clusterID, 16, 64)
	if err != nil {
		return nil, err
	}
	return &clientv3.StatusResponse{Header: &pb.ResponseHeader{ClusterId: id, MemberId: list[at].ID}, IsLearner: true}, nil
}

// readList takes the member list from a voter that has just served, or failing
// that from the member that has seen the most.
func (o *observation) readList(ctx context.Context) error {
	voters := o.where((*node).votes)
	for _, n := range voters {
		if n.clusterID != voters[0].clusterID {
			return change.Refuse("members %s and %s serve two different clusters (%s and %s): remove the block of the one that does not belong",
				voters[0].label(), n.label(), voters[0].clusterID, n.clusterID)
		}
	}
	for _, n := range voters {
		ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		resp, err := n.client.MemberList(ctx)
		cancel()
		if err != nil {
			continue
		}
		for _, m := range resp.Members {
			o.listed = append(o.listed, etcd.Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner})
		}
		o.state.Quorum, o.state.Leader = true, n.status.Leader
		o.token = cmp.Or(o.token, n.clusterID)
		return nil
	}
	var lists [][]etcd.Member
	for _, n := range o.where(isRunning) {
		lists = append(lists, n.list)
	}
	o.listed = etcd.Fullest(lists)
	return nil
}

func (o *observation) buildState(ctx context.Context) {
	s := &o.state
	s.Blind, s.Known, s.Refound, s.Prune, s.Snapshotted = o.unseen(true) != nil, o.Known, o.Refound, o.Prune, o.snapshotted
	var roster []string
	for _, n := range o.nodes {
		s.Nodes = append(s.Nodes, o.nodeState(n))
		roster = append(roster, n.identity.Roster...)
	}
	for _, m := range o.listed {
		e := Entry{ID: m.ID, Name: m.Label(), Learner: m.Learner, Served: m.Served()}
		if len(m.PeerURLs) > 0 {
			e.PeerURL = m.PeerURLs[0]
		}
		s.Entries = append(s.Entries, e)
	}
	var probes sync.WaitGroup
	up := make([]bool, len(s.Entries))
	for i, e := range s.Entries {
		at := s.nodeOf(e)
		s.Entries[i].Ours = at != none || slices.Contains(roster, e.PeerURL)
		if at != none && !e.Served {
			s.Entries[i].Name = o.nodes[at].name
		}
		if at != none && o.nodes[at].seen() {
			up[i] = o.nodes[at].serves() && o.nodes[at].status.Header.MemberId == e.ID
		} else if s.Quorum && e.Served {
			probes.Go(func() { up[i] = o.servesFromAfar(ctx, o.listed[i]) })
		}
	}
	probes.Wait()
	for i := range up {
		s.Entries[i].Up = up[i]
	}
	v := o.versions()
	level, known := v.Level()
	s.VersionLags = s.Quorum && known && v.Complete && v.Cluster != nil && v.Cluster.LessThan(level) && len(s.down()) == 0
}

func (o *observation) nodeState(n *node) Node {
	state := Node{Name: n.name, Wanted: n.wanted != nil, Seen: n.seen()}
	if n.wanted != nil {
		state.PeerURL = n.wanted.PeerURL(o.TLS.Enabled)
	}
	if !n.seen() {
		return state
	}
	state.PeerURL = cmp.Or(state.PeerURL, n.peerURL())
	state.ID = n.identity.ID
	if n.status != nil {
		state.ID = n.status.Header.MemberId
	}
	state.HasData, state.Running = n.HasData, n.State.Running
	state.Present = n.State.Defined || n.identity.Token != "" || (n.Description != nil && !n.Description.Removed)
	state.Founding = n.identity.Founders != ""
	// A retired node keeps its guard, but has left the cluster in good order.
	state.Served = n.State.Guarded && (state.Present || n.HasData)
	state.Moved = n.HasData && n.Exists() && n.peerURL() != state.PeerURL
	return state
}

// peerURL is the one that the node runs with.
func (n *node) peerURL() string { return member.URLs(n.Actual, "initial_advertise_peer_urls")[0] }

// through is the way to a listed member's client port: from its own host if that
// is at hand, else from another member's.
func (o *observation) through(m etcd.Member) (etcd.Endpoint, bool) {
	for _, n := range o.where((*node).serves) {
		if n.status.Header.MemberId == m.ID {
			return n.access.Client, true
		}
	}
	voters := o.where((*node).votes)
	if len(voters) == 0 || !m.Served() {
		return etcd.Endpoint{}, false
	}
	e := voters[0].access.Client
	e.URL = m.ClientURLs[0]
	return e, true
}

// servesFromAfar asks for the member's ID too: something else may have its address.
func (o *observation) servesFromAfar(ctx context.Context, m etcd.Member) bool {
	e, ok := o.through(m)
	if !ok {
		return false
	}
	c, err := o.open(e)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	status, err := c.Status(ctx, e.URL)
	return err == nil && status.Header.MemberId == m.ID && (m.Learner || c.Serves(ctx) == nil)
}

// versions gathers what the listed members run or, stopped, last ran.
func (o *observation) versions() member.Versions {
	v := member.Versions{}
	for i, n := range o.nodes {
		if !n.seen() || !n.HasData || (o.state.Quorum && o.state.entryOf(i) == nil) {
			continue
		}
		if n.versions == nil {
			if has := n.Version(); has != nil {
				v.Members = append(v.Members, *has)
			}
			continue
		}
		v.Members = append(v.Members, n.versions.Server)
		if c := n.versions.Cluster; c != nil && (v.Cluster == nil || v.Cluster.LessThan(*c)) {
			v.Cluster = c
		}
	}
	v.Complete = len(v.Members) >= len(o.listed) && o.unseen(false) == nil
	return v
}

// oldest is the version for a new member that names none.
func (o *observation) oldest() *semver.Version {
	if o.restoring != nil {
		return o.restoring.Server
	}
	if members := o.versions().Members; len(members) > 0 {
		v := slices.MinFunc(members, semver.Version.Compare)
		return &v
	}
	return nil
}

// unhealthy names the wanted members that run and do not serve.
func (o *observation) unhealthy() error {
	if !o.state.Quorum {
		return nil
	}
	return all(o.where(isWanted), func(n *node) error {
		if n.State.Running && !n.serves() && n.stale == "" {
			return fmt.Errorf("it runs, but does not serve: %s", etcd.Reason(n.unready))
		}
		return nil
	})
}

// explain adds to a refusal what was seen of the hosts and members behind it.
func (o *observation) explain(ctx context.Context, err error) error {
	text := err.Error()
	if change.ClassOf(err) == change.Refused && !o.state.Exists() && !o.state.Blind {
		text += " " + o.Name
	}
	if unseen := o.unseen(true); unseen != nil {
		text = unseen.Error() + "\n" + text
	}
	running := o.where(isRunning)
	if unready := all(running, func(n *node) error {
		if n.unready != nil {
			return errors.New(etcd.Reason(n.unready))
		}
		return nil
	}); unready != nil {
		text += "\n" + unready.Error()
		if blocked := o.checkMesh(ctx, running, 0); blocked != nil {
			text += "\n" + blocked.Error()
		}
	}
	return change.Errorf(change.ClassOf(err), "%s", text)
}
