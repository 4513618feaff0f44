package keyspace

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

// A Write puts or deletes one key, provided that nobody else has since it was read.
type Write struct {
	Key    string
	Value  []byte
	Delete bool
	// TTL is in seconds. Unless it is zero, the key gets a lease of its own.
	TTL int64
	// Revision is the Entry's.
	Revision int64
	// Adjoins is true if the key is above that of the write before, and the read found no key between the two.
	Adjoins bool
}

// Size is what the write takes of a request.
func (w Write) Size() int { return Size(w.Key, w.Value) }

type pending struct {
	Write
	lease clientv3.LeaseID
	err   error
}

var errConflict = change.Errorf(change.Outdated, "another client wrote the key after it was read")

// Commit makes one batch of writes to distinct keys, and returns the error of
// each. It takes one transaction, and more only to keep one key's failure from
// the others or to fit the server's limits. An error is of class Outdated when the
// key must be read again: another client wrote it, or the outcome is unknown.
func (s *Store) Commit(ctx context.Context, writes []Write) []error {
	batch := make([]*pending, len(writes))
	for i, w := range writes {
		batch[i] = &pending{Write: w}
	}
	s.commit(ctx, batch)
	s.release(ctx, batch)
	errs := make([]error, len(batch))
	for i, w := range batch {
		errs[i] = w.err
	}
	return errs
}

func (s *Store) commit(ctx context.Context, writes []*pending) {
	parts := Batches(writes, s.Limits(), (*pending).Size)
	if len(parts) == 1 {
		size := total(writes, (*pending).Size)
		err := s.transact(ctx, writes, size)
		switch several := len(writes) > 1; {
		case several && etcd.Is(err, rpctypes.ErrPermissionDenied):
			parts = oneByOne(writes)
		case several && errors.Is(err, errConflict), s.shrink(err, len(writes), size):
			parts = halves(writes)
		default:
			for _, w := range writes {
				w.err = err
			}
			return
		}
	}
	for _, part := range parts {
		s.commit(ctx, part)
	}
}

func (s *Store) transact(ctx context.Context, writes []*pending, size int) error {
	c, err := s.link.Client(ctx)
	if err != nil {
		return err
	}
	if err = s.grant(ctx, c, writes); err == nil {
		err = s.attempt(ctx, c, size, func(ctx context.Context, c *etcd.Client) error { return send(ctx, c, writes) })
	}
	if ctx.Err() == nil && (etcd.Transient(err) || etcd.Is(err, rpctypes.ErrLeaseNotFound)) {
		return change.Errorf(change.Outdated, "%s did not confirm the write: %s", c.Endpoint.URL, etcd.Reason(err))
	}
	return err
}

func send(ctx context.Context, c *etcd.Client, writes []*pending) error {
	ops := make([]*pb.RequestOp, len(writes))
	for i, w := range writes {
		key := []byte(w.Key)
		if w.Delete {
			ops[i] = &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}}
		} else {
			put := &pb.PutRequest{Key: key, Value: w.Value, Lease: int64(w.lease)}
			ops[i] = &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: put}}
		}
	}
	succeeded, err := c.Transact(ctx, &pb.TxnRequest{Compare: guards(writes), Success: ops})
	if err == nil && !succeeded {
		return errConflict
	}
	return err
}

// guards returns the comparisons that fail if another client has written one of the keys. New keys that adjoin share one, which
// says that their range is still empty, and which costs each member one lookup. Another key in that range only splits the batch.
func guards(writes []*pending) (all []*pb.Compare) {
	for i, w := range writes {
		if i > 0 && w.Adjoins && w.Revision == 0 && writes[i-1].Revision == 0 {
			all[len(all)-1].RangeEnd = []byte(w.Key + "\x00")
			continue
		}
		all = append(all, &pb.Compare{
			Key: []byte(w.Key), Target: pb.Compare_MOD, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: w.Revision},
		})
	}
	return all
}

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
