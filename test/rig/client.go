package rig

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// DialFunc opens a connection from somewhere in a lab. Lab.Dial and Host.Dial are two.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// EtcdClient returns a client that connects from the operator's machine. A nil config means no TLS.
func (l *Lab) EtcdClient(t testing.TB, config *tls.Config, endpoints ...string) *clientv3.Client {
	t.Helper()
	return NewEtcdClient(t, l.Dial, clientv3.Config{Endpoints: endpoints, TLS: config})
}

// EtcdClient returns a client that connects from the host. A nil config means no TLS.
func (h *Host) EtcdClient(t testing.TB, config *tls.Config, endpoints ...string) *clientv3.Client {
	t.Helper()
	return NewEtcdClient(t, h.Dial, clientv3.Config{Endpoints: endpoints, TLS: config})
}

// NewEtcdClient returns a silent client that is closed when the test ends. A nil dial uses this machine's network.
// It waits for a server only if config has a login.
func NewEtcdClient(t testing.TB, dial DialFunc, config clientv3.Config) *clientv3.Client {
	t.Helper()
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	// Members come and go in tests, and gRPC's own backoff grows to two minutes.
	reconnect := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 500 * time.Millisecond},
		MinConnectTimeout: 5 * time.Second,
	}
	config.Logger = zap.NewNop()
	config.DialOptions = append(slices.Clone(config.DialOptions),
		grpc.WithConnectParams(reconnect),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dial(ctx, "tcp", address)
		}))
	if config.Username != "" {
		// A login goes through Raft, so one that meets an election fails, or is never answered.
		config.DialTimeout = 5 * time.Second
	}
	var client *clientv3.Client
	Eventually(t, time.Minute, "a client of etcd", func() (err error) {
		client, err = clientv3.New(config)
		return err
	})
	t.Cleanup(func() { client.Close() })
	return client
}
