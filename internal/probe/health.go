package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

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
			err = fmt.Errorf("every member runs etcd %d.%d, but the cluster has not adopted that version within %s", desired.Major, desired.Minor, timeout)
		}
		return err == nil, err
	})
}
