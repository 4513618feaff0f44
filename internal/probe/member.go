package probe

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

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
)

// A Report is what a running member says of itself.
type Report struct {
	// Unready is why the member does not serve. A learner only has to answer.
	Unready error
	// Denied is true when etcd refuses the login, and Forbidden is why the host opens no connection to etcd.
	Denied    bool
	Forbidden error
	Status    *clientv3.StatusResponse
	// Versions come from the peer port, and so does List, which only a member that does not vote is asked for.
	Versions  *etcd.Versions
	List      []etcd.ListedMember
	ClusterID string
}

// Member asks a running member on both of its ports. c is a client for a.Client.
func Member(ctx context.Context, c *etcd.Client, a Access, peerURL string) (r Report) {
	var probes sync.WaitGroup
	var statusErr, peerErr error
	probes.Go(func() { r.Unready = c.Serves(ctx) })
	probes.Go(func() { r.Status, statusErr = Status(ctx, c) })
	probes.Go(func() {
		var v etcd.Versions
		if v, peerErr = a.Peer.PeerVersions(ctx); peerErr == nil {
			r.Versions = &v
		}
	})
	probes.Wait()
	if statusErr != nil && errors.Is(peerErr, host.ErrDialForbidden) {
		return Report{Forbidden: peerErr}
	}
	if etcd.Denied(statusErr) && etcd.Learner(r.Unready) {
		r.Status, statusErr = learnerStatus(ctx, a, peerURL)
	}
	switch r.Denied = etcd.Denied(statusErr); {
	case r.Denied:
		r.Unready = statusErr
	case statusErr != nil:
		r.Unready = cmp.Or(r.Unready, statusErr)
	case r.Status.IsLearner:
		r.Unready = nil
	}
	if r.Unready != nil || r.Status.IsLearner {
		r.List, r.ClusterID, _ = a.Peer.PeerMembers(ctx)
	}
	if r.Status != nil {
		r.ClusterID = fmt.Sprintf("%x", r.Status.Header.ClusterId)
	}
	return r
}

// Status asks the client's own member, within etcd.ProbeTimeout.
func Status(ctx context.Context, c *etcd.Client) (*clientv3.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	return c.Status(ctx, c.Endpoint.URL)
}

// StatusAt is Status with a client of its own.
func StatusAt(ctx context.Context, e etcd.Endpoint) (*clientv3.StatusResponse, error) {
	c, err := etcd.Open(e)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return Status(ctx, c)
}

// learnerStatus asks the peer port: with auth on, a learner's client port wants a login for its status, and grants none.
func learnerStatus(ctx context.Context, a Access, peerURL string) (*clientv3.StatusResponse, error) {
	list, clusterID, err := a.Peer.PeerMembers(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(list, func(m etcd.ListedMember) bool { return slices.Contains(m.PeerURLs, peerURL) })
	if at < 0 {
		return nil, errors.New("the learner has not caught up with its own joining")
	}
	id, err := strconv.ParseUint(clusterID, 16, 64)
	if err != nil {
		return nil, err
	}
	return &clientv3.StatusResponse{Header: &pb.ResponseHeader{ClusterId: id, MemberId: list[at].ID}, IsLearner: true}, nil
}
