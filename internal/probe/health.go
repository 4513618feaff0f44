package probe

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
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
)

// Serves returns nil when the member has joined its cluster and has a quorum.
// A learner serves no linearizable read, and a member may turn away every
// certificate that etcdform has; both answer only once they have joined.
func Serves(ctx context.Context, e etcd.Endpoint) error {
	c, err := etcd.Open(e)
	if err != nil {
		return err
	}
	defer c.Close()
	return ClientServes(ctx, c)
}

// ClientServes is Serves for a client that is open.
func ClientServes(ctx context.Context, c *etcd.Client) error {
	if err := c.Serves(ctx); !etcd.Rejected(err) && !etcd.Is(err, rpctypes.ErrGRPCNotSupportedForLearner) {
		return err
	}
	return nil
}

// Health tells whether a running member serves. One that lacks peers would keep a
// read waiting until its timeout, so the peer ports are asked in the meantime.
func Health(ctx context.Context, a Access, s flags.Settings) error {
	if a.Proxy {
		return ProxyServes(ctx, a)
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
	v := Peers(ctx, a, s, true)
	select {
	case err := <-read:
		if err == nil {
			return nil
		}
		read <- err
	default:
	}
	if self := v.Self(); self != nil && errors.Is(self.Unreachable, host.ErrDialForbidden) {
		return self.Unreachable
	}
	if v.Voters(func(p Peer) bool { return p.Unreachable == nil || p.Self }) < v.Quorum() && len(v.Peers) > 0 {
		return &NoQuorumError{v.Missing()}
	}
	return <-read
}

// NoQuorumError is a member that runs, and cannot reach enough others for a quorum.
type NoQuorumError struct{ Missing string }

func (e *NoQuorumError) Error() string { return "waiting for a quorum: cannot reach " + e.Missing }

// ProxyServes returns nil when a v2 proxy takes connections.
func ProxyServes(ctx context.Context, a Access) error {
	listeners := spec.Listeners(flags.Settings{}.With("proxy", "on").With("listen_client_urls", a.Client.URL))
	for _, l := range listeners {
		conn, err := a.Client.Dial(ctx, "tcp", l.String())
		if err != nil {
			return err
		}
		conn.Close()
	}
	return nil
}

// AwaitClusterVersion waits until a cluster whose members all run one minor has
// adopted it. Until then the next upgrade would be a skipped minor.
func AwaitClusterVersion(ctx context.Context, peer etcd.Endpoint, desired semver.Version, timeout time.Duration) error {
	change.Report(ctx, change.Progress{Text: fmt.Sprintf("waiting for the cluster's version to become %d.%d", desired.Major, desired.Minor)})
	return change.PollOften(ctx, timeout, func() (bool, error) {
		v, err := peer.PeerVersions(ctx)
		if err == nil && (v.Cluster == nil || v.Cluster.LessThan(planner.Minor(desired))) {
			err = fmt.Errorf("every member runs etcd %d.%d, but the cluster has not adopted that version within %s",
				desired.Major, desired.Minor, timeout)
		}
		return err == nil, err
	})
}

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
	// Agreed is the member list as a quorum has confirmed it, or nil.
	Agreed []etcd.ListedMember
}

// Member asks a running member on both of its ports. c is a client for a.Client.
func Member(ctx context.Context, c *etcd.Client, a Access, peerURL string) (r Report) {
	var probes sync.WaitGroup
	var statusErr, peerErr error
	listing, stopListing := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer stopListing()
	probes.Go(func() {
		if r.Unready = c.Serves(ctx); r.Unready != nil {
			stopListing()
		}
	})
	var list *clientv3.MemberListResponse
	probes.Go(func() { list, _ = c.MemberList(listing) })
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
	r.Denied = etcd.Denied(statusErr)
	switch {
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
	// Before 3.5 the list is not linearizable, so it counts only if it is asked for after a read.
	if r.Unready == nil && list != nil && r.Versions != nil && r.Versions.Server.Minor >= 5 {
		r.Agreed = etcd.Listed(list.Members)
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
