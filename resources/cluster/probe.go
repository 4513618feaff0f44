package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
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

// votes is false for a member that serves but would not give its status.
func (n *node) votes() bool { return n.serves() && n.status != nil && !n.status.IsLearner }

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
	var statusErr, peerErr error
	asks.Go(func() { n.unready = n.client.Serves(ctx) })
	asks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		defer cancel()
		n.status, statusErr = n.client.Status(ctx, n.access.Client.URL)
	})
	asks.Go(func() {
		var v etcd.Versions
		if v, peerErr = n.access.Peer.PeerVersions(ctx); peerErr == nil {
			n.versions = &v
		}
	})
	asks.Wait()
	if statusErr != nil && errors.Is(peerErr, host.ErrDialForbidden) {
		// Nothing is known of the member, and nothing that is done to it could be checked.
		n.Member, n.err = nil, peerErr
		return nil
	}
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

// examine finds out from its host what a member that gave no status could not say.
func (n *node) examine(ctx context.Context) (err error) {
	if n.State.Running {
		n.NoticeCrash(ctx)
	}
	if failure, failed := n.Failure(ctx); failed && n.HasData && !n.Relocated {
		n.failure = failure
	}
	if n.HasData {
		n.dataID, err = n.Log().MemberID(ctx)
	}
	return err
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
