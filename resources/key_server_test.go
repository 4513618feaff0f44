package resources

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/test/rig"
)

// keyServer is a real member on loopback.
type keyServer struct {
	t    *testing.T
	url  string
	argv []string
	cmd  *exec.Cmd
}

// newKeyServers returns the members of one cluster, not yet started.
func newKeyServers(t *testing.T, n int, version, scheme string, flags ...string) []*keyServer {
	ports := rig.FreePorts(t, 2*n)
	var peers []string
	for i := range n {
		peers = append(peers, fmt.Sprintf("m%d=http://127.0.0.1:%d", i, ports[n+i]))
	}
	servers := make([]*keyServer, n)
	for i := range servers {
		name, peer, _ := strings.Cut(peers[i], "=")
		s := &keyServer{t: t, url: fmt.Sprintf("%s://127.0.0.1:%d", scheme, ports[i])}
		s.argv = append([]string{
			filepath.Join(rig.Etcd(t, version), "etcd"), "--name", name, "--data-dir", filepath.Join(t.TempDir(), "data"),
			"--listen-client-urls", s.url, "--advertise-client-urls", s.url,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", strings.Join(peers, ","),
		}, flags...)
		t.Cleanup(s.kill)
		servers[i] = s
	}
	return servers
}

func startKeyServer(t *testing.T, version string, flags ...string) (*keyServer, *clientv3.Client) {
	s := newKeyServers(t, 1, version, "http", flags...)[0]
	s.start()
	return s, s.client()
}

func (s *keyServer) start() {
	s.cmd = exec.Command(s.argv[0], s.argv[1:]...)
	keyMust(s.t, s.cmd.Start())
}

func (s *keyServer) kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// client waits until the member serves.
func (s *keyServer) client() *clientv3.Client {
	c := rig.NewEtcdClient(s.t, nil, clientv3.Config{Endpoints: []string{s.url}})
	rig.Eventually(s.t, 30*time.Second, "etcd serves", func() error {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		_, err := c.Get(ctx, "health")
		return err
	})
	return c
}

func (s *keyServer) address() connect.Address {
	return connect.Address{Host: &host.Local{}, URLs: []string{s.url}}
}

type declaredKeyServer struct {
	availability connect.Availability
	limits       connect.Limits
}

func (s *declaredKeyServer) Availability() connect.Availability { return s.availability }
func (s *declaredKeyServer) Epoch() int32                       { return 0 }
func (s *declaredKeyServer) Limits() connect.Limits             { return s.limits }

func keyGroup(t *testing.T, route connect.Route, server connect.Server, keys ...Key) *Keys {
	c := &connect.Connection{Route: route, Server: server}
	t.Cleanup(c.Close)
	return &Keys{Connection: c, Keys: keys}
}

func keyToSet(key, value string) Key {
	return Key{Address: key, Key: key, Action: "set", Value: []byte(value), HasValue: true, Timeout: 30 * time.Second}
}

func keysToSet(n int, value string) []Key {
	keys := make([]Key, n)
	for i := range keys {
		keys[i] = keyToSet(fmt.Sprintf("/many/%06d", i), value)
	}
	return keys
}

// planKeys plans as the engine does: a check, then the group's turn.
func planKeys(ctx context.Context, k *Keys) change.Plan {
	k.Plan(ctx)
	return k.Plan(ctx)
}

// runKeyPlan runs the lanes in parallel, and returns the errors by address.
func runKeyPlan(ctx context.Context, plan change.Plan) map[string]error {
	errs := map[string]error{}
	for _, p := range plan.Problems {
		errs[p.Address] = p.Err
	}
	lanes := map[string][]change.Change{}
	for _, c := range plan.Changes {
		lanes[c.Lane] = append(lanes[c.Lane], c)
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, lane := range lanes {
		wg.Go(func() {
			for _, c := range lane {
				if err := c.Do(ctx); err != nil {
					mu.Lock()
					errs[c.Address] = err
					mu.Unlock()
				}
			}
		})
	}
	wg.Wait()
	return errs
}

// convergeKeys expects that many changes, and none after them.
func convergeKeys(t *testing.T, k *Keys, changes int) {
	t.Helper()
	plan := planKeys(t.Context(), k)
	for address, err := range runKeyPlan(t.Context(), plan) {
		t.Fatalf("%s: %v", address, err)
	}
	if len(plan.Changes) != changes {
		t.Fatalf("%d changes, want %d", len(plan.Changes), changes)
	}
	if again := k.Plan(t.Context()); len(again.Changes)+len(again.Problems) != 0 {
		t.Fatalf("afterwards, %d changes and %d problems", len(again.Changes), len(again.Problems))
	}
}

func wantKeyError(t *testing.T, err error, class change.Class, words ...string) {
	t.Helper()
	if err == nil || change.ClassOf(err) != class {
		t.Fatalf("error %v, want one of class %d", err, class)
	}
	t.Log(err)
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func keyMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keyCertificate writes a certificate for loopback that is its own CA.
func keyCertificate(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	keyMust(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	keyMust(t, err)
	private, err := x509.MarshalECPrivateKey(key)
	keyMust(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	keyMust(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	keyMust(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}

func onOldestAndNewestEtcd(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range []string{rig.V34, rig.V37} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}
