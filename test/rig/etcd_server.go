package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// EtcdServer is a member on this machine's loopback that etcdform has no part in.
type EtcdServer struct {
	URL string

	dir     string
	flags   []string
	process *daemon
}

// StartEtcd returns the n members of a cluster once it serves. With a client's TLS config their URLs are https, and
// flags must name their certificate.
func StartEtcd(t testing.TB, n int, client *tls.Config, flags ...string) []*EtcdServer {
	t.Helper()
	ports, scheme := FreePorts(t, 2*n), "http"
	if client != nil {
		scheme = "https"
	}
	var peers []string
	for i := range n {
		peers = append(peers, fmt.Sprintf("m%d=http://127.0.0.1:%d", i, ports[n+i]))
	}
	var servers []*EtcdServer
	for i := range n {
		s := &EtcdServer{URL: fmt.Sprintf("%s://127.0.0.1:%d", scheme, ports[i]), dir: t.TempDir()}
		name, peer, _ := strings.Cut(peers[i], "=")
		s.flags = append([]string{
			"--name", name, "--data-dir", filepath.Join(s.dir, "data"), "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", s.URL, "--advertise-client-urls", s.URL,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
		}, flags...)
		s.Start(t)
		servers = append(servers, s)
	}
	for _, s := range servers {
		c := NewEtcdClient(t, nil, clientv3.Config{Endpoints: []string{s.URL}, TLS: client})
		must(t, s.process.await(func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			_, err := c.Get(ctx, "/")
			return err
		}))
	}
	return servers
}

// Start runs a member that was killed, until the test ends. It does not wait.
func (s *EtcdServer) Start(t testing.TB) {
	t.Helper()
	var err error
	s.process, err = startDaemon(command(nil, filepath.Join(Etcd(t, V36), "etcd"), s.flags...), filepath.Join(s.dir, "log"))
	must(t, err)
	t.Cleanup(s.Kill)
}

// Kill ends the member at once.
func (s *EtcdServer) Kill() { s.process.kill() }
