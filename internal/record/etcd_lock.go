package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/etcd"
)

// An etcdLock is a key that names its holder, and goes when its lease does.
type etcdLock struct {
	*etcdBackend
	key   string
	lease clientv3.LeaseID
	// since is from before the lease was granted.
	since time.Time
}

// Lock implements Backend.
func (b *etcdBackend) Lock(ctx context.Context, workspace string, h Holder) (context.Context, func(), error) {
	if err := ValidateWorkspace(workspace); err != nil {
		return nil, nil, err
	}
	if b.noLock {
		return ctx, func() {}, nil
	}
	l := &etcdLock{etcdBackend: b, key: b.lockKey(workspace)}
	release := func() { l.release(context.WithoutCancel(ctx)) }
	if err := l.take(ctx, b.place(workspace), h); err != nil {
		release()
		return nil, nil, lockFailure(b.place(workspace), err)
	}
	held, unlock := hold(ctx, release, renewing(l.since, l.renew))
	return held, unlock, nil
}

func (l *etcdLock) take(ctx context.Context, place string, h Holder) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	signed, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return settle(ctx, func() error {
		found, err := l.get(ctx, l.key)
		switch {
		case err != nil:
			return err
		case l.owns(found):
			return nil // only the answer was lost
		case found != nil:
			other, err := etcdHolder(found)
			if err != nil {
				return err
			}
			return &LockedError{Place: place, Holder: other}
		}
		if err := l.grant(ctx); err != nil {
			return err
		}
		return l.swap(ctx, l.key, nil, clientv3.OpPut(l.key, string(signed), clientv3.WithLease(l.lease)))
	})
}

func (l *etcdLock) grant(ctx context.Context) error {
	return l.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		// A lease from an earlier attempt has no key, and expires.
		l.since = time.Now()
		granted, err := c.Grant(ctx, int64(lockTTL/time.Second))
		if err == nil {
			l.lease = granted.ID
		}
		return err
	})
}

func (l *etcdLock) owns(found *mvccpb.KeyValue) bool {
	return l.lease != clientv3.NoLease && found.GetLease() == int64(l.lease)
}

func (l *etcdLock) renew(ctx context.Context) error {
	return l.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		// The read comes first because it replaces a token that a restart has voided,
		// which a stream cannot. It also needs a quorum, which a keep-alive does not.
		answer, err := c.Get(ctx, l.key)
		if err != nil {
			return err
		}
		if len(answer.Kvs) == 0 || !l.owns(answer.Kvs[0]) {
			return errTakenAway
		}
		if _, err = c.KeepAliveOnce(ctx, l.lease); etcd.Is(err, rpctypes.ErrLeaseNotFound) {
			return errTakenAway
		}
		return err
	})
}

func (l *etcdLock) release(ctx context.Context) {
	if l.lease == clientv3.NoLease {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	// If this fails, the lease expires.
	_ = l.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.Revoke(ctx, l.lease)
		return err
	})
}

// Unlock implements Backend, also for one that takes no locks itself.
func (b *etcdBackend) Unlock(ctx context.Context, workspace, id string) error {
	if err := ValidateWorkspace(workspace); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	key, place := b.lockKey(workspace), b.place(workspace)
	found, err := b.get(ctx, key)
	if err != nil {
		return unlockFailure(place, err)
	} else if found == nil {
		return unlockFailure(place, ErrNotLocked)
	}
	if h, err := etcdHolder(found); err != nil {
		return unlockFailure(place, err)
	} else if h.ID != id {
		return unlockFailure(place, wrongID(h))
	}
	// The key is never rewritten, so one that has changed is no longer that lock.
	if err := b.swap(ctx, key, found, clientv3.OpDelete(key)); err != nil && !errors.Is(err, errChanged) {
		return unlockFailure(place, err)
	}
	return nil
}

func etcdHolder(found *mvccpb.KeyValue) (Holder, error) {
	var h Holder
	if json.Unmarshal(found.Value, &h) != nil || h.ID == "" {
		return h, fmt.Errorf("the key %s is in the way, and %w: delete it, or choose another prefix", found.Key, ErrForeign)
	}
	return h, nil
}
