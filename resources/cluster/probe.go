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

// probeResult is what a running member said.
type probeResult struct {
	client *etcd.Client
	// unready is why it does not serve. A learner only has to answer.
	unready error
	status  *clientv3.StatusResponse
	// versions, list and clusterID come from the peer port.
	versions  *etcd.Versions
	list      []etcd.ListedMember
	clusterID string
}

func (n *instance) serves() bool {
	return n.reachable() && n.probed.client != nil && n.probed.unready == nil
}

// votes is false for a member that serves but would not give its status.
func (n *instance) votes() bool {
	return n.serves() && n.probed.status != nil && !n.probed.status.IsLearner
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

func (o *observation) ask(ctx context.Context, n *instance) (err error) {
	if n.probed.client, err = o.cluster.open(n.access.Client); err != nil {
		return err
	}
	var asks sync.WaitGroup
	var statusErr, peerErr error
	asks.Go(func() { n.probed.unready = n.probed.client.Serves(ctx) })
	asks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		defer cancel()
		n.probed.status, statusErr = n.probed.client.Status(ctx, n.access.Client.URL)
	})
	asks.Go(func() {
		var v etcd.Versions
		if v, peerErr = n.access.Peer.PeerVersions(ctx); peerErr == nil {
			n.probed.versions = &v
		}
	})
	asks.Wait()
	if statusErr != nil && errors.Is(peerErr, host.ErrDialForbidden) {
		// Nothing is known of the member, and nothing that is done to it could be checked.
		n.member, n.err = nil, peerErr
		return nil
	}
	if etcd.Denied(statusErr) && etcd.Learner(n.probed.unready) {
		n.probed.status, statusErr = n.learnerStatus(ctx)
	}
	switch {
	case etcd.Denied(statusErr):
		return change.Errorf(change.Held, "etcd turns etcdform away (%s): declare etcd_auth with the root_password, or give the cluster a username and password with the root role. If root_password is new, give etcd_auth username = \"root\" and the old one as password", etcd.Reason(statusErr))
	case statusErr != nil:
		n.probed.unready = cmp.Or(n.probed.unready, statusErr)
	case n.probed.status.IsLearner:
		n.probed.unready = nil
	}
	if !n.votes() {
		n.probed.list, n.probed.clusterID, _ = n.access.Peer.PeerMembers(ctx)
	}
	if n.probed.status != nil {
		n.probed.clusterID = fmt.Sprintf("%x", n.probed.status.Header.ClusterId)
	}
	return nil
}

// observeFailure finds out from its host what a member that gave no status could not say.
func (n *instance) observeFailure(ctx context.Context) (err error) {
	if n.member.State.Running {
		n.member.NoticeCrash(ctx)
	}
	if failure, failed := n.member.Failure(ctx); failed && n.member.HasData && !n.member.Relocated {
		n.failure = failure
	}
	if n.member.HasData {
		n.dataID, err = n.member.Log().MemberID(ctx)
	}
	return err
}

// learnerStatus asks the peer port: with auth on, a learner's client port wants a
// login for its status, and grants none.
func (n *instance) learnerStatus(ctx context.Context) (*clientv3.StatusResponse, error) {
	list, clusterID, err := n.access.Peer.PeerMembers(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(list, func(m etcd.ListedMember) bool { return slices.Contains(m.PeerURLs, n.peerURL()) })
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
	voters := o.where((*instance).votes)
	for _, n := range voters {
		if n.probed.clusterID != voters[0].probed.clusterID {
			return change.Refuse("members %s and %s serve two different clusters (%s and %s): remove the block of the one that does not belong",
				voters[0].Label(), n.Label(), voters[0].probed.clusterID, n.probed.clusterID)
		}
	}
	for _, n := range voters {
		ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		resp, err := n.probed.client.MemberList(ctx)
		cancel()
		if err != nil {
			continue
		}
		for _, m := range resp.Members {
			o.listed = append(o.listed, etcd.ListedMember{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner})
		}
		o.state.Quorum, o.state.Leader = true, n.probed.status.Leader
		o.token = cmp.Or(o.token, n.probed.clusterID)
		return nil
	}
	var lists [][]etcd.ListedMember
	for _, n := range o.where(isRunning) {
		lists = append(lists, n.probed.list)
	}
	o.listed = etcd.Fullest(lists)
	return nil
}

// through is the way to a listed member's client port: from its own host if that
// is at hand, else from another member's.
func (o *observation) through(m etcd.ListedMember) (etcd.Endpoint, bool) {
	for _, n := range o.where((*instance).serves) {
		if n.probed.status.Header.MemberId == m.ID {
			return n.access.Client, true
		}
	}
	voters := o.where((*instance).votes)
	if len(voters) == 0 || !m.Served() {
		return etcd.Endpoint{}, false
	}
	e := voters[0].access.Client
	e.URL = m.ClientURLs[0]
	return e, true
}

// servesFromAfar asks for the member's ID too: something else may have its address.
func (o *observation) servesFromAfar(ctx context.Context, m etcd.ListedMember) bool {
	e, ok := o.through(m)
	if !ok {
		return false
	}
	c, err := o.cluster.open(e)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	status, err := c.Status(ctx, e.URL)
	return err == nil && status.Header.MemberId == m.ID && (m.Learner || c.Serves(ctx) == nil)
}
