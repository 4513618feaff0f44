package resources

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/internal/spec"
)

// Key gives spec.Key its behaviour.
type Key spec.Key

// Keys are the blocks on one connection that are read and written together. A
// watch is always alone in its group.
type Keys struct {
	Connection *connect.Connection
	Keys       []Key

	checked, watched atomic.Bool
	// unreported maps an address to its keyStep, from when its batch is sent until
	// its own change has run. An outdated plan is dropped in between, and the next
	// would otherwise call a key that this run wrote unchanged.
	unreported sync.Map
}

func (k *Keys) Plan(ctx context.Context) change.Plan {
	var plan change.Plan
	first, availability := !k.checked.Swap(true), k.Connection.Availability()
	keys := k.checkOffline(&plan, availability)
	switch {
	case len(keys) == 0 || k.watched.Load():
	case availability == connect.Starting:
		k.planUnobserved(&plan, keys)
	default:
		k.observe(ctx, &plan, k.Connection.LinkFor(availability, first, k.timeout()).Store(), keys)
	}
	return plan
}

// Destroy deletes the keys that the blocks set, and only with deleteData.
func (k *Keys) Destroy(ctx context.Context, deleteData bool) change.Plan {
	var plan change.Plan
	if !deleteData || k.Connection.Abandoned(ctx) {
		return plan
	}
	var keys []*Key
	for _, key := range k.Keys {
		if key.sets() {
			key.Action = spec.KeyDelete
			keys = append(keys, &key)
		}
	}
	k.observe(ctx, &plan, k.Connection.LinkFor(k.Connection.Availability(), false, k.timeout()).Store(), keys)
	return plan
}

// checkOffline returns the keys that need the server, and refuses those that the files
// alone show to be wrong.
func (k *Keys) checkOffline(plan *change.Plan, availability connect.Availability) []*Key {
	limit := k.Connection.Limits().Txn.OrDefaults().RequestBytes
	keys := make([]*Key, 0, len(k.Keys))
	deleted := map[string]bool{}
	for i := range k.Keys {
		key := &k.Keys[i]
		switch {
		case key.Action == spec.KeyDelete && deleted[key.Key]:
			// Blocks that wrote one key in sequence are pruned together.
		case k.Connection.Server != nil && key.sets() && key.size() > limit:
			plan.Fail(key.Address, key.tooLarge(limit))
		case key.Action != spec.KeyDelete || availability != connect.Stopped:
			keys = append(keys, key)
		}
		if key.Action == spec.KeyDelete {
			deleted[key.Key] = true
		}
	}
	return keys
}

// keyFinding is what reading a key showed. It is zero for a key that is as desired.
type keyFinding struct {
	differs  bool
	revision int64
	diff     string
	err      error
}

func (k *Keys) read(ctx context.Context, store *keyspace.Store, keys []*Key) ([]keyFinding, error) {
	queries := make([]keyspace.Query, len(keys))
	for i, key := range keys {
		queries[i] = keyspace.Query{Key: key.Key, Size: key.size()}
	}
	election := k.Connection.Limits().ElectionTimeout
	findings := make([]keyFinding, len(keys))
	err := store.Read(ctx, queries, func(i int, found keyspace.Entry) {
		switch key := keys[i]; {
		case found.Err != nil:
			findings[i].err = k.Connection.Explain("read "+key.name(), found.Err)
		case !key.satisfiedBy(found, election):
			findings[i] = keyFinding{differs: true, revision: found.Revision, diff: key.diff(found, election)}
		}
	})
	return findings, err
}

func (k *Keys) observe(ctx context.Context, plan *change.Plan, store *keyspace.Store, keys []*Key) {
	findings, err := k.read(ctx, store, keys)
	if err == nil && k.Connection.Server == nil {
		err = refuseLargeKeys(ctx, store, keys, findings)
	}
	if err != nil {
		err = k.Connection.ExplainRead(err)
		for _, key := range keys {
			plan.Fail(key.Address, err)
		}
		return
	}
	var steps []keyStep
	for i, found := range findings {
		if found.err != nil {
			plan.Fail(keys[i].Address, found.err)
		} else if found.differs {
			steps = append(steps, keyStep{Key: keys[i], revision: found.revision, diff: found.diff})
		} else if step, ok := k.unreported.Load(keys[i].Address); ok {
			plan.Add(keys[i].Address, "", k.change(step.(keyStep), change.Nothing))
		}
	}
	k.schedule(plan, steps, store.Limits(), func(ctx context.Context, store *keyspace.Store, steps []keyStep) []error {
		return commitKeys(ctx, k.Connection, store, steps)
	})
}

// refuseLargeKeys asks a server whose settings are unknown whether the values to
// be written fit. The question costs half a megabyte, so small values skip it.
func refuseLargeKeys(ctx context.Context, store *keyspace.Store, keys []*Key, findings []keyFinding) error {
	const small = 4 << 10
	var largest *Key
	for i, key := range keys {
		if findings[i].differs && key.sets() && key.size() > small && (largest == nil || key.size() > largest.size()) {
			largest = key
		}
	}
	if largest == nil {
		return nil
	}
	limit, err := store.RequestLimit(ctx, largest.Key, largest.size())
	if err != nil {
		return err
	}
	for i, key := range keys {
		if findings[i].differs && key.sets() && key.size() > limit {
			findings[i].err = key.tooLarge(limit)
		}
	}
	return nil
}

func (k *Keys) timeout() time.Duration {
	if len(k.Keys) == 0 {
		return 0
	}
	return slices.MaxFunc(k.Keys, func(a, b Key) int { return cmp.Compare(a.Timeout, b.Timeout) }).Timeout
}

func (k *Key) sets() bool { return k.Action != spec.KeyDelete && k.Action != spec.KeyWatch }

func (k *Key) size() int { return keyspace.Size(k.Key, k.Value) }

func (k *Key) tooLarge(limit int) error {
	return change.Refuse("the value of %s is %d bytes, and %d with its key and framing, "+
		"over the server's limit of %d bytes for a request: store less, or raise the server's max_request_bytes",
		k.name(), len(k.Value), k.size(), limit)
}

func (k *Key) satisfiedBy(found keyspace.Entry, election time.Duration) bool {
	switch k.Action {
	case spec.KeyDelete:
		return !found.Exists()
	case spec.KeyWatch:
		return k.HasValue && k.valueIs(found)
	default:
		return k.valueIs(found) && k.leaseIs(found, election)
	}
}

func (k *Key) valueIs(found keyspace.Entry) bool {
	return found.Exists() && bytes.Equal(found.Value, k.Value)
}

// leaseIs allows for etcd granting no lease shorter than 1.5 election timeouts.
func (k *Key) leaseIs(found keyspace.Entry, election time.Duration) bool {
	if k.TTL == 0 {
		return !found.Leased
	}
	desired, shortest := leaseSeconds(k.TTL), leaseSeconds(cmp.Or(election, time.Second)*3/2)
	return desired <= found.TTL && found.TTL <= max(desired, shortest)
}

func leaseSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
