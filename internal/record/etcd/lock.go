package etcd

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
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/record/remote"
)

// A lock is a key that names its holder, and goes when its lease does.
type lock struct {
	backend *backend
	key     string
	lease   clientv3.LeaseID
	// since is from before the lease was granted.
	since time.Time
}

func (b *backend) Lock(ctx context.Context, workspace string, h record.Holder) (context.Context, func(), error) {
	if err := record.ValidateWorkspace(workspace); err != nil {
		return nil, nil, err
	}
	if b.settings.NoLock {
		return ctx, func() {}, nil
	}
	l := &lock{backend: b, key: b.settings.LockKey(workspace)}
	release := func() { l.release(context.WithoutCancel(ctx)) }
	if err := l.take(ctx, b.Place(workspace), h); err != nil {
		release()
		return nil, nil, record.LockFailure(b.Place(workspace), err)
	}
	held, unlock := record.Hold(ctx, release, remote.Renewing(l.since, l.renew))
	return held, unlock, nil
}

func (l *lock) take(ctx context.Context, place string, h record.Holder) error {
	ctx, cancel := context.WithTimeout(ctx, remote.CallLimit)
	defer cancel()
	signed, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return remote.RetryOnChange(ctx, func() error {
		found, err := l.backend.get(ctx, l.key)
		switch {
		case err != nil:
			return err
		case l.owns(found):
			return nil // only the answer was lost
		case found != nil:
			other, err := holderOf(found)
			if err != nil {
				return err
			}
			return &record.LockedError{Place: place, Holder: other}
		}
		if err := l.grant(ctx); err != nil {
			return err
		}
		return l.backend.swap(ctx, l.key, nil, clientv3.OpPut(l.key, string(signed), clientv3.WithLease(l.lease)))
	})
}

func (l *lock) grant(ctx context.Context) error {
	return l.backend.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		// A lease from an earlier attempt has no key, and expires.
		l.since = time.Now()
		granted, err := c.Grant(ctx, int64(remote.LockTTL/time.Second))
		if err == nil {
			l.lease = granted.ID
		}
		return err
	})
}

func (l *lock) owns(found *mvccpb.KeyValue) bool {
	return l.lease != clientv3.NoLease && found.GetLease() == int64(l.lease)
}

func (l *lock) renew(ctx context.Context) error {
	return l.backend.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		// The read comes first because it replaces a token that a restart has voided,
		// which a stream cannot. It also needs a quorum, which a keep-alive does not.
		answer, err := c.Get(ctx, l.key)
		if err != nil {
			return err
		}
		if len(answer.Kvs) == 0 || !l.owns(answer.Kvs[0]) {
			return record.ErrTakenAway
		}
		if _, err = c.KeepAliveOnce(ctx, l.lease); etcd.Is(err, rpctypes.ErrLeaseNotFound) {
			return record.ErrTakenAway
		}
		return err
	})
}

func (l *lock) release(ctx context.Context) {
	if l.lease == clientv3.NoLease {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, remote.ReleaseLimit)
	defer cancel()
	// If this fails, the lease expires.
	_ = l.backend.call(ctx, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.Revoke(ctx, l.lease)
		return err
	})
}

// Unlock implements record.Backend, also for one that takes no locks itself.
func (b *backend) Unlock(ctx context.Context, workspace, id string) error {
	if err := record.ValidateWorkspace(workspace); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, remote.CallLimit)
	defer cancel()
	key, place := b.settings.LockKey(workspace), b.Place(workspace)
	found, err := b.get(ctx, key)
	if err != nil {
		return record.UnlockFailure(place, err)
	} else if found == nil {
		return record.UnlockFailure(place, record.ErrNotLocked)
	}
	if h, err := holderOf(found); err != nil {
		return record.UnlockFailure(place, err)
	} else if h.ID != id {
		return record.UnlockFailure(place, record.WrongID(h))
	}
	// The key is never rewritten, so one that has changed is no longer that lock.
	if err := b.swap(ctx, key, found, clientv3.OpDelete(key)); err != nil && !errors.Is(err, remote.ErrChanged) {
		return record.UnlockFailure(place, err)
	}
	return nil
}

func holderOf(found *mvccpb.KeyValue) (record.Holder, error) {
	var h record.Holder
	if json.Unmarshal(found.Value, &h) != nil || h.ID == "" {
		return h, fmt.Errorf("the key %s is in the way, and %w: delete it, or choose another prefix", found.Key, record.ErrForeign)
	}
	return h, nil
}
