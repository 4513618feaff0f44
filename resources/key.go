package resources

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/keyspace"
)

const (
	keyDelete = "delete"
	keyWatch  = "watch"

	// keyQuorumWait is how long a server that failed gets to show a quorum.
	keyQuorumWait = 3 * time.Second
)

// Key is one etcd_key block.
type Key struct {
	Address, Key string
	// Action is set, delete or watch.
	Action string
	Value  []byte
	// HasValue tells a watch for the empty value from a watch for any change.
	HasValue, Sensitive bool
	// WasSensitive hides the value that the server has, but not the new one.
	WasSensitive bool
	TTL, Timeout time.Duration
}

// Keys are the blocks on one connection that are read and written together. A
// watch is always alone in its group.
type Keys struct {
	Connection *Connection
	Keys       []Key

	checked, watched atomic.Bool
	// unreported maps an address to its keyStep, from when its batch is sent until
	// its own change has run. An outdated plan is dropped in between, and the next
	// would otherwise call a key that this run wrote unchanged.
	unreported sync.Map
}

// Plan only glances at the server the first time, which is the check before any
// change: the run itself may be about to bring the server up. Later calls wait.
func (k *Keys) Plan(ctx context.Context) change.Plan {
	var plan change.Plan
	first, outlook := !k.checked.Swap(true), k.Connection.outlook()
	keys := k.admit(&plan, outlook)
	switch {
	case len(keys) == 0 || k.watched.Load():
	case outlook == Coming:
		k.planUnseen(&plan, keys)
	case first && outlook == Present:
		k.observe(ctx, &plan, k.Connection.try(min(connectionGlance, k.timeout())), keys)
	default:
		k.observe(ctx, &plan, k.Connection.keyReader(outlook, k.timeout()), keys)
	}
	return plan
}

// Destroy deletes the keys that the blocks set, and only with deleteData.
func (k *Keys) Destroy(ctx context.Context, deleteData bool) change.Plan {
	var plan change.Plan
	if !deleteData || k.Connection.abandoned(ctx) {
		return plan
	}
	var keys []*Key
	for _, key := range k.Keys {
		if key.sets() {
			key.Action = keyDelete
			keys = append(keys, &key)
		}
	}
	k.observe(ctx, &plan, k.Connection.keyReader(k.Connection.outlook(), k.timeout()), keys)
	return plan
}

// admit returns the keys that need the server, and refuses those that the files
// alone show to be wrong.
func (k *Keys) admit(plan *change.Plan, outlook Outlook) []*Key {
	limit := keyspace.Limits{RequestBytes: k.Connection.limits().RequestBytes}.OrDefaults().RequestBytes
	keys := make([]*Key, 0, len(k.Keys))
	deleted := map[string]bool{}
	for i := range k.Keys {
		key := &k.Keys[i]
		switch {
		case key.Action == keyDelete && deleted[key.Key]:
			// Blocks that wrote one key in sequence are pruned together.
		case k.Connection.server != nil && key.sets() && key.size() > limit:
			plan.Fail(key.Address, key.tooLarge(limit))
		case key.Action != keyDelete || outlook != Gone:
			keys = append(keys, key)
		}
		if key.Action == keyDelete {
			deleted[key.Key] = true
		}
	}
	return keys
}

func (c *Connection) keyReader(outlook Outlook, timeout time.Duration) *keyspace.Store {
	switch outlook {
	case Broken:
		return c.try(min(keyQuorumWait, timeout))
	case Gone:
		return c.try(0)
	default:
		return c.await(timeout)
	}
}

// keyFinding is what reading a key showed. It is zero for a key that is as wanted.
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
	election := k.Connection.limits().ElectionTimeout
	findings := make([]keyFinding, len(keys))
	err := store.Read(ctx, queries, func(i int, found keyspace.Entry) {
		switch key := keys[i]; {
		case found.Err != nil:
			findings[i].err = k.Connection.explain("read "+key.name(), found.Err)
		case !key.satisfiedBy(found, election):
			findings[i] = keyFinding{differs: true, revision: found.Revision, diff: key.diff(found, election)}
		}
	})
	return findings, err
}

func (k *Keys) observe(ctx context.Context, plan *change.Plan, store *keyspace.Store, keys []*Key) {
	findings, err := k.read(ctx, store, keys)
	if err == nil && k.Connection.server == nil {
		err = refuseLargeKeys(ctx, store, keys, findings)
	}
	if err != nil {
		err = k.Connection.keysUnobserved(err)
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
			plan.Add(keys[i].Address, "", k.change(step.(keyStep), func(context.Context) error { return nil }))
		}
	}
	k.schedule(plan, steps, store.Limits(), k.Connection.commitKeys)
}

func (c *Connection) keysUnobserved(err error) error {
	var down *unreachableError
	switch outlook := c.outlook(); {
	case errors.As(err, &down) && outlook == Broken:
		return change.Errorf(change.Skipped, "its server is not ready: %s", down.reason)
	case down != nil && outlook == Gone:
		return &unreachableError{down.reason, "the files stop or delete that server: start it, or remove this block"}
	}
	return c.explain("read keys", err)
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

func (k *Key) sets() bool { return k.Action != keyDelete && k.Action != keyWatch }

func (k *Key) size() int { return keyspace.Size(k.Key, k.Value) }

func (k *Key) tooLarge(limit int) error {
	return change.Refuse("the value of %s is %d bytes, and %d with its key and framing, over the server's limit of %d bytes for a request: store less, or raise the server's max_request_bytes",
		k.name(), len(k.Value), k.size(), limit)
}

func (k *Key) satisfiedBy(found keyspace.Entry, election time.Duration) bool {
	switch k.Action {
	case keyDelete:
		return !found.Exists()
	case keyWatch:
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
	wanted, shortest := leaseSeconds(k.TTL), leaseSeconds(cmp.Or(election, time.Second)*3/2)
	return wanted <= found.TTL && found.TTL <= max(wanted, shortest)
}

func leaseSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
