package keyspace

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

// An Entry is a key as it was read.
type Entry struct {
	Value []byte
	// Revision is that of the last write, and zero for a key that is absent.
	Revision int64
	// Leased keys expire. TTL is the seconds that the lease was granted for, and
	// zero if it has just run out.
	Leased bool
	TTL    int64
	// Err is a denial of this key alone. The other fields then mean nothing.
	Err error
}

// Exists reports whether the key is there.
func (e Entry) Exists() bool { return e.Revision != 0 }

// A Query asks for one key.
type Query struct {
	Key string
	// Size is a guess at the bytes of the answer.
	Size int
}

// Read calls visit once for each query, with its index, from several goroutines.
// Values are handed over as they arrive, so that they need not all be in memory.
// After an error, some queries have not been visited.
func (s *Store) Read(ctx context.Context, queries []Query, visit func(int, Entry)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(InFlight)
	next := 0
	for _, batch := range Batches(queries, s.Limits(), querySize) {
		first := next
		next += len(batch)
		group.Go(func() error { return s.read(ctx, batch, first, visit) })
	}
	return group.Wait()
}

func querySize(q Query) int { return q.Size }

func (s *Store) read(ctx context.Context, queries []Query, first int, visit func(int, Entry)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	parts := Batches(queries, s.Limits(), querySize)
	if len(parts) == 1 {
		size := total(queries, querySize)
		entries, err := s.get(ctx, queries, size)
		switch denied := etcd.Is(err, rpctypes.ErrPermissionDenied); {
		case err == nil:
			for i, entry := range entries {
				visit(first+i, entry)
			}
			return nil
		case denied && len(queries) == 1:
			visit(first, Entry{Err: err})
			return nil
		case denied:
			parts = singly(queries)
		case s.shrink(err, len(queries), size):
			parts = halves(queries)
		default:
			return err
		}
	}
	for _, part := range parts {
		if err := s.read(ctx, part, first, visit); err != nil {
			return err
		}
		first += len(part)
	}
	return nil
}

func (s *Store) get(ctx context.Context, queries []Query, size int) ([]Entry, error) {
	gets := make([]clientv3.Op, len(queries))
	for i, q := range queries {
		gets[i] = clientv3.OpGet(q.Key)
	}
	var resp *clientv3.TxnResponse
	err := s.repeat(ctx, size, func(ctx context.Context, c *etcd.Client) (err error) {
		resp, err = c.Txn(ctx).Then(gets...).Commit()
		return err
	})
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(queries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(leaseCalls)
	for i, answer := range resp.Responses {
		for _, kv := range answer.GetResponseRange().GetKvs() {
			entries[i] = Entry{Value: kv.Value, Revision: kv.ModRevision, Leased: kv.Lease != 0}
			if kv.Lease != 0 {
				group.Go(func() (err error) {
					entries[i].TTL, err = s.grantedTTL(ctx, clientv3.LeaseID(kv.Lease))
					return err
				})
			}
		}
	}
	return entries, group.Wait()
}

func total[T any](items []T, size func(T) int) int {
	sum := 0
	for _, item := range items {
		sum += size(item)
	}
	return sum
}

func halves[T any](items []T) [][]T { return [][]T{items[:len(items)/2], items[len(items)/2:]} }

// singly serves to find the keys that were denied, which etcd does not name.
func singly[T any](items []T) [][]T { return slices.Collect(slices.Chunk(items, 1)) }

// etcd bounds a page by keys and not by bytes, so pages start small and follow
// the sizes seen. They must get large: for each, etcd counts all that remains.
const (
	firstPageKeys = 32
	maxPageKeys   = 10_000
	pageGrowth    = 8
	pageBytes     = 4 << 20
)

// A Range is the keys from From up to, but without, To.
type Range struct{ From, To string }

// Under is the keys that begin with prefix.
func Under(prefix string) Range { return Range{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

// Between is the keys from first to last, both included.
func Between(first, last string) Range { return Range{first, last + "\x00"} }

// Scan calls visit for each key of the range, in order, as they all were at one
// revision. Entries have no TTL. The error is of class Outdated if that revision
// is compacted away before the last page.
func (s *Store) Scan(ctx context.Context, r Range, visit func(key string, found Entry)) error {
	var revision int64
	for limit := firstPageKeys; ; {
		var page *clientv3.GetResponse
		err := s.repeat(ctx, 0, func(ctx context.Context, c *etcd.Client) (err error) {
			page, err = c.Get(ctx, r.From, clientv3.WithRange(r.To), clientv3.WithRev(revision), clientv3.WithLimit(int64(limit)))
			if err != nil {
				// The page may be too large to arrive in time.
				limit = max(1, limit/pageGrowth)
			}
			return err
		})
		if etcd.Is(err, rpctypes.ErrCompacted) {
			return change.Errorf(change.Outdated, "revision %d was compacted while its keys were read", revision)
		}
		if err != nil {
			return err
		}
		revision = cmp.Or(revision, page.Header.Revision)
		bytes := 0
		for _, kv := range page.Kvs {
			key := string(kv.Key)
			visit(key, Entry{Value: kv.Value, Revision: kv.ModRevision, Leased: kv.Lease != 0})
			bytes += Size(key, kv.Value)
		}
		if !page.More || len(page.Kvs) == 0 {
			return nil
		}
		r.From = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
		limit = max(1, min(limit*pageGrowth, maxPageKeys, pageBytes/(bytes/len(page.Kvs))))
	}
}

// watchRound bounds one watch. Its stream says nothing when the member dies or is
// cut off, so a read in between finds a member that serves.
const watchRound = 2 * time.Second

// Await returns once done accepts a state of the key, or when ctx ends. done first
// sees the present state and then each later one, some more than once, without
// their leases. States that are compacted away while no member serves are missed.
func (s *Store) Await(ctx context.Context, key string, done func(Entry) bool) error {
	var from int64
	for {
		var client *etcd.Client
		var resp *clientv3.GetResponse
		err := s.repeat(ctx, 0, func(ctx context.Context, c *etcd.Client) (err error) {
			client = c
			resp, err = c.Get(ctx, key)
			return err
		})
		if err != nil {
			return err
		}
		var now Entry
		for _, kv := range resp.Kvs {
			now = Entry{Value: kv.Value, Revision: kv.ModRevision}
		}
		from = cmp.Or(from, resp.Header.Revision+1)
		if done(now) || follow(ctx, client, key, &from, done) {
			return nil
		}
		if err := change.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// follow watches for one round, and advances from past what it has seen.
func follow(ctx context.Context, c *etcd.Client, key string, from *int64, done func(Entry) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, watchRound)
	defer cancel()
	for resp := range c.Watch(clientv3.WithRequireLeader(ctx), key, clientv3.WithRev(*from)) {
		*from = max(*from, resp.CompactRevision)
		if slices.ContainsFunc(resp.Events, func(event *clientv3.Event) bool {
			*from = event.Kv.ModRevision + 1
			if event.Type == clientv3.EventTypeDelete {
				return done(Entry{})
			}
			return done(Entry{Value: event.Kv.Value, Revision: event.Kv.ModRevision})
		}) {
			return true
		}
	}
	return false
}
