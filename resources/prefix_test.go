package resources

import (
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/test/rig"
)

func TestPrefixBesideAnotherWriter(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, c := startKeyServer(t, rig.V34, "--max-txn-ops=50")
	put := func(key, value string) int64 {
		resp, err := c.Put(ctx, key, value)
		keyMust(t, err)
		return resp.Header.Revision
	}
	connection := &connect.Connection{Route: s.address()}
	t.Cleanup(connection.Close)
	keys := parallel.Map(keysToSet(300, "ours"), func(k Key) spec.Key { return spec.Key(k) })
	p := &Prefix{Address: "p", Prefix: "/many/", Connection: connection, Keys: keys, Timeout: 30 * time.Second}
	last := p.Keys[299].Key

	p.Plan(ctx)
	plan := p.Plan(ctx)
	put(p.Keys[7].Key, "ours")
	wantKeyError(t, plan.Changes[0].Do(ctx), change.Outdated, p.Keys[7].Key)
	// Nothing is left to write, but the run has still to report what it wrote.
	plan = p.Plan(ctx)
	if len(plan.Changes) != 1 || plan.Changes[0].Summary != "set 300 keys under /many/" {
		t.Fatalf("the plan after the conflict: %+v", plan)
	}
	keyMust(t, plan.Changes[0].Do(ctx))
	if plan = p.Plan(ctx); len(plan.Changes)+len(plan.Problems) != 0 {
		t.Fatalf("the plan afterwards: %+v", plan)
	}

	p.Prunes = func(string) bool { return true }
	put("/many/stray", "old")
	plan = p.Plan(ctx)
	put("/many/stray", "new")
	wantKeyError(t, plan.Changes[0].Do(ctx), change.Outdated, "/many/stray")

	store, seen := connection.Await(p.Timeout), 0
	keyMust(t, store.Scan(ctx, p.span(), func(key string, found keyspace.Entry) {
		if seen++; seen == 1 {
			put(last, "later")
		}
		if string(found.Value) != "ours" {
			t.Errorf("the scan saw a later write to %s", key)
		}
	}))
	if seen != 300 {
		t.Errorf("the scan saw %d keys", seen)
	}
	wantKeyError(t, store.Scan(ctx, p.span(), func(key string, _ keyspace.Entry) {
		if key == p.Keys[0].Key {
			_, err := c.Compact(ctx, put(last, "later still"), clientv3.WithCompactPhysical())
			keyMust(t, err)
		}
	}), change.Outdated, "compacted")
}

// New keys share a guard on their range, which must neither miss a write to one of them nor fail over another key.
func TestPrefixWithAnotherKeyAmongNewOnes(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, c := startKeyServer(t, rig.V36)
	connection := &connect.Connection{Route: s.address()}
	t.Cleanup(connection.Close)
	keys := parallel.Map(keysToSet(100, "ours"), func(k Key) spec.Key { return spec.Key(k) })
	p := &Prefix{Address: "p", Prefix: "/many/", Connection: connection, Keys: keys, Timeout: 30 * time.Second}
	p.Plan(ctx)
	plan := p.Plan(ctx)
	between, last := keys[40].Key+"-other", keys[99].Key
	for _, key := range []string{between, last} {
		_, err := c.Put(ctx, key, "theirs")
		keyMust(t, err)
	}
	wantKeyError(t, plan.Changes[0].Do(ctx), change.Outdated, last)
	all, err := c.Get(ctx, "/many/", clientv3.WithPrefix())
	keyMust(t, err)
	if len(all.Kvs) != 101 {
		t.Errorf("the prefix has %d keys", len(all.Kvs))
	}
	for _, kv := range all.Kvs {
		if key := string(kv.Key); (string(kv.Value) == "theirs") != (key == between || key == last) {
			t.Errorf("%s is %q", key, kv.Value)
		}
	}
}
