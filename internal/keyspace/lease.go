package keyspace

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/etcd"
)

// leaseCalls are in flight for one batch, since leases cannot be batched.
const leaseCalls = 16

// releaseTimeout allows for an election.
const releaseTimeout = 5 * time.Second

func (s *Store) grantedTTL(ctx context.Context, lease clientv3.LeaseID) (seconds int64, err error) {
	err = s.repeat(ctx, 0, func(ctx context.Context, c *etcd.Client) error {
		resp, err := c.TimeToLive(ctx, lease)
		if err == nil {
			seconds = resp.GrantedTTL
		}
		return err
	})
	return seconds, err
}

// grant gives a lease to each write that needs one. It lets the calls in flight
// finish after a failure, as a lease whose ID never arrives cannot be released.
func (s *Store) grant(ctx context.Context, c *etcd.Client, writes []*pending) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(leaseCalls)
	for _, w := range writes {
		if w.TTL == 0 || w.lease != clientv3.NoLease {
			continue
		}
		group.Go(func() error {
			if failed.Err() != nil {
				return context.Cause(failed)
			}
			return s.attempt(context.WithoutCancel(ctx), c, 0, func(ctx context.Context, c *etcd.Client) error {
				resp, err := c.Grant(ctx, w.TTL)
				if err == nil {
					w.lease = resp.ID
				}
				return err
			})
		})
	}
	return group.Wait()
}

// release revokes the leases of failed writes, also when the run is interrupted.
// One that holds a key is kept: its write was applied after all. A lease that
// cannot be reached is left to expire.
func (s *Store) release(ctx context.Context, writes []*pending) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(leaseCalls)
	for _, w := range writes {
		if w.err == nil || w.lease == clientv3.NoLease {
			continue
		}
		group.Go(func() error {
			return s.repeat(ctx, 0, func(ctx context.Context, c *etcd.Client) error {
				resp, err := c.TimeToLive(ctx, w.lease, clientv3.WithAttachedKeys())
				if err == nil && len(resp.Keys) == 0 {
					_, err = c.Revoke(ctx, w.lease)
				}
				return err
			})
		})
	}
	_ = group.Wait()
}
