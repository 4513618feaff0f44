package keyspace

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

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
			parts = oneByOne(queries)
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

// oneByOne is for finding the denied keys of a transaction, which etcd does not name.
func oneByOne[T any](items []T) [][]T { return slices.Collect(slices.Chunk(items, 1)) }
