package keyspace

import (
	"cmp"
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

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
