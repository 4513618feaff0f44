package keyspace

import (
	"cmp"
	"context"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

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
