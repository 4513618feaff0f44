package resources

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/test/rig"
)

// failsAtOnce returns the error of a key that would otherwise wait for 30 s.
func failsAtOnce(t *testing.T, a connect.Address) error {
	t.Helper()
	start := time.Now()
	err := runKeyPlan(t.Context(), planKeys(t.Context(), keyGroup(t, a, nil, keyToSet("/a", "1"))))["/a"]
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("took %s to say: %v", took, err)
	}
	return err
}

func TestConnectionOverTLS(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		cert, key := keyCertificate(t)
		otherCert, otherKey := keyCertificate(t)
		s := newKeyServers(t, 1, version, "https", "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth")[0]
		s.start()
		a := s.address()
		a.CAFile, a.CertFile, a.KeyFile = cert, cert, key
		convergeKeys(t, keyGroup(t, a, nil, keyToSet("/a", "1")), 1)

		a.CertFile, a.KeyFile = otherCert, otherKey
		wantKeyError(t, failsAtOnce(t, a), change.Failed, s.url, "cert_file")
		a.CertFile, a.KeyFile = "", ""
		wantKeyError(t, failsAtOnce(t, a), change.Failed, s.url, "cert_file")
		a.CAFile, a.CertFile, a.KeyFile = otherCert, cert, key
		wantKeyError(t, failsAtOnce(t, a), change.Failed, s.url, "ca_file")

		a = s.address()
		a.URLs[0] = strings.Replace(s.url, "https", "http", 1)
		wantKeyError(t, failsAtOnce(t, a), change.Failed, "speaks TLS")
		plain, _ := startKeyServer(t, version)
		a.URLs[0] = strings.Replace(plain.url, "http", "https", 1)
		wantKeyError(t, failsAtOnce(t, a), change.Failed, "speaks plain text")
		// 3.4 serves clients on its peer port too.
		if version != rig.V34 {
			a.URLs[0] = plain.argv[slices.Index(plain.argv, "--listen-peer-urls")+1]
			wantKeyError(t, failsAtOnce(t, a), change.Failed, "peer port")
		}
	})
}

func TestConnectionWithPassword(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		ctx := t.Context()
		s, c := startKeyServer(t, version, "--bcrypt-cost=4")
		done := func(_ any, err error) { keyMust(t, err) }
		for _, name := range []string{"root", "app"} {
			done(c.RoleAdd(ctx, name))
			done(c.UserAdd(ctx, name, "secret"))
			done(c.UserGrantRole(ctx, name, name))
		}
		done(c.RoleGrantPermission(ctx, "app", "/app/", "/app0", clientv3.PermissionType(clientv3.PermReadWrite)))
		done(c.RoleGrantPermission(ctx, "app", "/readonly", "", clientv3.PermissionType(clientv3.PermRead)))
		done(c.AuthEnable(ctx))

		a := s.address()
		wantKeyError(t, failsAtOnce(t, a), change.Failed, s.url, "set username and password")
		a.Username, a.Password = "app", "wrong"
		wantKeyError(t, failsAtOnce(t, a), change.Failed, s.url, "check username and password")

		a.Password = "secret"
		leased, watch := keyToSet("/app/a", strings.Repeat("x", 5000)), keyToSet("/app/b", "1")
		leased.TTL, watch.Action = time.Hour, "watch"
		outcome := startKeyWatch(t, keyGroup(t, a, nil, watch))
		k := keyGroup(t, a, nil, leased, keyToSet("/hidden", "1"), keyToSet("/readonly", "1"), keyToSet("/app/b", "1"))
		errs := runKeyPlan(ctx, planKeys(ctx, k))
		wantKeyError(t, errs["/hidden"], change.Failed, "read /hidden", "permission denied", "username")
		wantKeyError(t, errs["/readonly"], change.Failed, "set /readonly", "permission denied", "username")
		keyMust(t, outcome())
		convergeKeys(t, keyGroup(t, a, nil, leased), 0)
	})
}

func TestConnectionWaitsOnce(t *testing.T) {
	t.Parallel()
	s := newKeyServers(t, 1, rig.V37, "http")[0]
	key := keyToSet("/a", "1")
	key.Timeout = 5 * time.Second
	k := keyGroup(t, s.address(), nil, key)
	for i, waits := range []bool{false, true, false} {
		start := time.Now()
		wantKeyError(t, runKeyPlan(t.Context(), k.Plan(t.Context()))["/a"], change.Failed, s.url, "connection refused", "timeout")
		if took := time.Since(start); took > 4*time.Second != waits {
			t.Errorf("plan %d took %s", i, took)
		}
	}
}

func TestConnectionWaitsForALateServer(t *testing.T) {
	t.Parallel()
	s := newKeyServers(t, 1, rig.V37, "http")[0]
	k := keyGroup(t, s.address(), nil, keyToSet("/a", "1"))
	k.Plan(t.Context())
	start := sync.OnceFunc(s.start)
	plan := k.Plan(change.WithProgress(t.Context(), func(change.Progress) { start() }))
	if len(plan.Changes) != 1 {
		t.Fatalf("plan: %+v", plan)
	}
}

func TestConnectionMovesToAnotherMember(t *testing.T) {
	t.Parallel()
	servers := newKeyServers(t, 3, rig.V37, "http")
	a := servers[0].address()
	a.URLs = []string{servers[0].url, servers[1].url, servers[2].url}
	for _, s := range servers {
		s.start()
	}
	watch := keyToSet("/a", "1")
	watch.Action = "watch"
	k := keyGroup(t, a, nil, watch)
	outcome := startKeyWatch(t, k)
	current, err := k.Connection.LinkFor(connect.Stopped, false, 0).Client(t.Context())
	keyMust(t, err)
	used := current.Endpoint.URL
	for _, s := range servers {
		if s.url == used {
			s.kill()
		}
	}
	set := &Keys{Connection: k.Connection, Keys: []Key{keyToSet("/a", "1")}}
	rig.Eventually(t, 30*time.Second, "the key is set", func() error { return runKeyPlan(t.Context(), set.Plan(t.Context()))["/a"] })
	keyMust(t, outcome())
}
