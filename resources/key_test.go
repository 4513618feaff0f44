package resources

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/test/rig"
)

func TestKeysSetDeleteAndDestroy(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		ctx := t.Context()
		s, c := startKeyServer(t, version)
		_, err := c.Put(ctx, "/old", "x")
		keyMust(t, err)
		old := keyToSet("/old", "")
		old.Action = "delete"
		k := keyGroup(t, s.address(), nil, keyToSet("/a", "1"), keyToSet("/empty", ""), keyToSet("/binary", "\x00\xff"), old)
		convergeKeys(t, k, 4)
		got, err := c.Get(ctx, "/binary")
		keyMust(t, err)
		if string(got.Kvs[0].Value) != "\x00\xff" {
			t.Errorf("stored %q", got.Kvs[0].Value)
		}

		k.Keys[0].Value, k.Keys[1].Value = []byte("2"), []byte("2")
		plan := k.Plan(ctx)
		_, err = c.Put(ctx, "/a", "theirs")
		keyMust(t, err)
		errs := runKeyPlan(ctx, plan)
		wantKeyError(t, errs["/a"], change.Outdated)
		keyMust(t, errs["/empty"])
		convergeKeys(t, k, 1)

		if len(k.Destroy(ctx, false).Changes) != 0 {
			t.Error("destroy without deleteData has changes")
		}
		_, err = c.Put(ctx, "/old", "x")
		keyMust(t, err)
		errs = runKeyPlan(ctx, k.Destroy(ctx, true))
		got, err = c.Get(ctx, "/", clientv3.WithPrefix())
		keyMust(t, err)
		if len(errs) != 0 || got.Count != 1 {
			t.Errorf("destroy left %v, with errors %v", got.Kvs, errs)
		}
	})
}

func TestKeysWrittenByADroppedPlanAreReported(t *testing.T) {
	t.Parallel()
	s, _ := startKeyServer(t, rig.V37)
	k := keyGroup(t, s.address(), nil, keysToSet(3, "value")...)
	keyMust(t, planKeys(t.Context(), k).Changes[0].Do(t.Context()))
	convergeKeys(t, k, 2)
}

func TestKeyTTL(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		ctx := t.Context()
		s, c := startKeyServer(t, version)
		k := keyGroup(t, s.address(), nil, keyToSet("/a", "1"))
		for _, ttl := range []time.Duration{0, time.Hour, time.Minute, time.Second, 0} {
			k.Keys[0].TTL = ttl
			convergeKeys(t, k, 1)
		}

		k.Keys[0].TTL = 7 * time.Hour
		plan := k.Plan(ctx)
		_, err := c.Put(ctx, "/a", "theirs")
		keyMust(t, err)
		wantKeyError(t, runKeyPlan(ctx, plan)["/a"], change.Outdated)
		leases, err := c.Leases(ctx)
		keyMust(t, err)
		for _, lease := range leases.Leases {
			got, err := c.TimeToLive(ctx, lease.ID)
			keyMust(t, err)
			if got.GrantedTTL == 7*3600 {
				t.Error("the failed write left its lease")
			}
		}
	})
}

func TestKeysFitUndeclaredLimits(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		s, _ := startKeyServer(t, version, "--max-txn-ops=10", "--max-request-bytes=20000")
		convergeKeys(t, keyGroup(t, s.address(), nil, keysToSet(200, strings.Repeat("x", 3500))...), 200)
		convergeKeys(t, keyGroup(t, s.address(), nil, keyToSet("/full", strings.Repeat("x", 20000-keyspace.Size("/full", nil)))), 1)
		plan := keyGroup(t, s.address(), nil, keyToSet("/big", strings.Repeat("x", 20001))).Plan(t.Context())
		wantKeyError(t, runKeyPlan(t.Context(), plan)["/big"], change.Refused, "20001", "20000")

		s, _ = startKeyServer(t, version, "--max-request-bytes=4000000")
		convergeKeys(t, keyGroup(t, s.address(), nil, keyToSet("/big", strings.Repeat("x", 3000000))), 1)
	})
}

func TestKeysOnAFullDatabase(t *testing.T) {
	t.Parallel()
	s, c := startKeyServer(t, rig.V37, "--quota-backend-bytes=1000000")
	rig.Eventually(t, 30*time.Second, "the database fills", func() error {
		if _, err := c.Put(t.Context(), "/filler", strings.Repeat("x", 300000)); err == nil {
			return context.DeadlineExceeded
		}
		return nil
	})
	filler := keyToSet("/filler", "")
	filler.Action = "delete"
	errs := runKeyPlan(t.Context(), planKeys(t.Context(), keyGroup(t, s.address(), nil, keyToSet("/a", "1"), filler)))
	wantKeyError(t, errs["/a"], change.Failed, "NOSPACE", "disarm", s.url)
	keyMust(t, errs["/filler"])
}

func TestKeysFollowTheServersAvailability(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := newKeyServers(t, 1, rig.V37, "http")[0]
	server := &declaredKeyServer{availability: connect.Stopped, limits: connect.Limits{Txn: keyspace.Limits{RequestBytes: 1000}}}
	old := keyToSet("/old", "")
	old.Action = "delete"
	k := keyGroup(t, s.address(), server, keyToSet("/a", "1"), old)
	errs := runKeyPlan(ctx, k.Plan(ctx))
	wantKeyError(t, errs["/a"], change.Failed, "stop or delete")
	keyMust(t, errs["/old"])
	if plan := k.Destroy(ctx, true); len(plan.Changes)+len(plan.Problems) != 0 {
		t.Errorf("destroy on a server that is gone: %+v", plan)
	}

	server.availability = connect.Failed
	wantKeyError(t, runKeyPlan(ctx, k.Plan(ctx))["/a"], change.Skipped, s.url)

	server.availability = connect.Starting
	big := keyGroup(t, s.address(), server, keyToSet("/big", strings.Repeat("x", 1001)))
	wantKeyError(t, runKeyPlan(ctx, big.Plan(ctx))["/big"], change.Refused, "1001", "1000")
	plan := k.Plan(ctx)
	s.start()
	if errs := runKeyPlan(ctx, plan); len(errs) != 0 || len(plan.Changes) != 2 {
		t.Fatalf("%d changes, errors %v", len(plan.Changes), errs)
	}
	server.availability = connect.Failed
	convergeKeys(t, k, 0)
}

func TestManyKeysSurviveARestart(t *testing.T) {
	t.Parallel()
	const n = 100_000
	ctx := t.Context()
	s, c := startKeyServer(t, rig.V37)
	k := keyGroup(t, s.address(), nil, keysToSet(n, "value")...)
	plan := planKeys(ctx, k)
	middle := plan.Changes[n/2].Do
	plan.Changes[n/2].Do = func(ctx context.Context) error {
		s.kill()
		s.start()
		return middle(ctx)
	}
	errs := runKeyPlan(ctx, plan)
	for address, err := range errs {
		if change.ClassOf(err) != change.Outdated {
			t.Fatalf("%s: %v", address, err)
		}
	}
	if again := runKeyPlan(ctx, k.Plan(ctx)); len(again) != 0 {
		t.Fatalf("%d errors after the restart", len(again))
	}
	got, err := c.Get(ctx, "/many/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	keyMust(t, err)
	if got.Count != n {
		t.Errorf("%d keys, after %d unconfirmed writes", got.Count, len(errs))
	}
}

// startKeyWatch returns once the watch has seen the key, with a way to its outcome.
func startKeyWatch(t *testing.T, k *Keys) (outcome func() error) {
	plan := planKeys(t.Context(), k)
	if len(plan.Changes) != 1 {
		t.Fatalf("plan: %+v", plan)
	}
	seen, done := make(chan struct{}), make(chan error, 1)
	signal := sync.OnceFunc(func() { close(seen) })
	go func() {
		defer signal()
		done <- plan.Changes[0].Do(change.WithProgress(t.Context(), func(change.Progress) { signal() }))
	}()
	<-seen
	return func() error { return <-done }
}

func TestKeyWatch(t *testing.T) {
	onOldestAndNewestEtcd(t, func(t *testing.T, version string) {
		ctx := t.Context()
		s, c := startKeyServer(t, version)
		put := func(value string) int64 {
			resp, err := c.Put(ctx, "/w", value)
			keyMust(t, err)
			return resp.Header.Revision
		}
		key := keyToSet("/w", "go")
		key.Action = "watch"

		outcome := startKeyWatch(t, keyGroup(t, s.address(), nil, key))
		put("go")
		put("gone again")
		keyMust(t, outcome())

		outcome = startKeyWatch(t, keyGroup(t, s.address(), nil, key))
		s.kill()
		s.start()
		c = s.client()
		put("not yet")
		_, err := c.Compact(ctx, put("still not"))
		keyMust(t, err)
		put("go")
		keyMust(t, outcome())
		convergeKeys(t, keyGroup(t, s.address(), nil, key), 0)

		key.HasValue = false
		k := keyGroup(t, s.address(), nil, key)
		outcome = startKeyWatch(t, k)
		_, err = c.Delete(ctx, "/w")
		keyMust(t, err)
		keyMust(t, outcome())
		convergeKeys(t, k, 0)

		key.Timeout = time.Second
		wantKeyError(t, startKeyWatch(t, keyGroup(t, s.address(), nil, key))(), change.Failed, "timed out after 1s", "/w")
	})
}

func TestKeyDiff(t *testing.T) {
	for _, test := range []struct {
		key       Key
		old, want string
	}{
		{Key{Value: []byte("b")}, "a", "-\"a\"\n+\"b\"\n"},
		{Key{Value: []byte("b\nc\n"), Sensitive: true}, "a\nc\n", "-(sensitive value)\n+(sensitive value)\n"},
		{Key{Value: []byte("b\nc\n"), WasSensitive: true}, "a\nc\n", "-(sensitive value)\n+\"b\\nc\\n\"\n"},
		{Key{Action: "delete", Sensitive: true}, "a", "-(sensitive value)\n"},
		{Key{Value: []byte("b\nc\n")}, "a\nc\n", "-a\n+b\n c\n"},
		{Key{Value: []byte("\x1b[2J")}, "a", "+(binary, 4 bytes, sha256 "},
		{Key{Value: []byte(strings.Repeat("x", 229))}, "a", `+"` + strings.Repeat("x", 229) + `"`},
		{Key{Value: []byte(strings.Repeat("x\n", 4000))}, "a", "+x\n+x\n"},
		{Key{Value: []byte(strings.Repeat("x", 20_000))}, "a", "+(text, 20000 bytes, sha256 "},
		{Key{Value: []byte("می\u200cخواهم")}, "a", "+\"می\u200cخواهم\"\n"},
		{Key{Value: []byte("b\nمی\u200cخواهم\n")}, "a", "+b\n+می\u200cخواهم\n"},
		{Key{Value: []byte("👩\u200d💻")}, "a", "+\"👩\u200d💻\"\n"},
		{Key{Value: []byte("a\u200cb")}, "ab", `+"a\u200cb"`},
		{Key{Value: []byte("\ufeffa\r\nb\u00ad")}, "a", `+"\ufeffa\r\nb\u00ad"`},
		{Key{Value: []byte("a\n\u202eb\n")}, "a", `+"a\n\u202eb\n"`},
		{Key{Value: []byte("a"), TTL: time.Minute}, "a", "+ttl 60s\n"},
	} {
		if got := test.key.diff(keyspace.Entry{Value: []byte(test.old), Revision: 1}, 0); !strings.Contains(got, test.want) {
			t.Errorf("diff %q lacks %q", got, test.want)
		}
	}
}
