package probe

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

// Runs on different hosts know nothing of one another, so they take turns at
// restarting through a key in the cluster itself. It goes with its lease when
// the holder dies.
const (
	restartLockKey = "/etcdform/locks/restart"
	restartLockTTL = 15 * time.Second
)

// RestartLock is the lock on restarting a cluster's members.
type RestartLock struct {
	// clients lead to every member that serves, since the holder's own goes away.
	clients []*etcd.Client
	lease   clientv3.LeaseID
	stop    context.CancelFunc
}

// OpenRestartLock prepares to use the lock through the members that serve.
func OpenRestartLock(v View, a Access) *RestartLock {
	l := &RestartLock{stop: func() {}}
	for _, p := range v.Peers {
		e, reachable := p.endpoint(a)
		if !reachable || !p.Serves || p.Learner {
			continue
		}
		if c, err := etcd.Open(e); err == nil {
			l.clients = append(l.clients, c)
		}
	}
	return l
}

// through calls each member in turn until one gives a definite answer.
func (l *RestartLock) through(ctx context.Context, call func(context.Context, *etcd.Client) error) error {
	err := errors.New("no member serves")
	for _, c := range l.clients {
		attempt, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
		err = call(attempt, c)
		cancel()
		if !etcd.Transient(err) && !etcd.Rejected(err) {
			break
		}
	}
	return err
}

// Holder returns who has the lock, or "".
func (l *RestartLock) Holder(ctx context.Context) (holder string, err error) {
	err = l.through(ctx, func(ctx context.Context, c *etcd.Client) error {
		resp, err := c.Get(ctx, restartLockKey)
		if err == nil && len(resp.Kvs) > 0 {
			holder = string(resp.Kvs[0].Value)
		}
		return err
	})
	return holder, denial(err)
}

func denial(err error) error {
	if etcd.Denied(err) || etcd.Rejected(err) {
		return change.Errorf(change.Held, "the restart stays pending, since the cluster denies the lock %s (%s): "+
			"%s, with read and write permission on /etcdform/locks/",
			restartLockKey, etcd.Reason(err), CredentialsHint(err))
	}
	return err
}

// Take waits for the lock. It polls, because an open watch makes the member that
// is being restarted take many seconds to stop.
func (l *RestartLock) Take(ctx context.Context, me string, timeout time.Duration) error {
	err := change.Poll(ctx, timeout, func() (bool, error) {
		holder, err := l.Holder(ctx)
		if err == nil && (holder == "" || l.lease != 0) {
			holder, err = l.claim(ctx, me)
		}
		if err == nil && holder != "" {
			change.Report(ctx, change.Progress{Text: "waiting for its turn after " + holder})
			return false, change.Errorf(change.Held, "the restart stays pending: %s has held the lock %s for over %s", holder, restartLockKey, timeout)
		}
		return !etcd.Transient(err), denial(err)
	})
	if etcd.Is(err, rpctypes.ErrNoSpace) {
		// A full cluster takes no write, and a restart may be what raises its
		// quota. The check of the quorum still applies.
		return nil
	} else if err != nil {
		return err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func(lease clientv3.LeaseID) {
		for change.Sleep(ctx, restartLockTTL/5) == nil {
			_ = l.through(ctx, func(ctx context.Context, c *etcd.Client) error {
				_, err := c.KeepAliveOnce(ctx, lease)
				return err
			})
		}
	}(l.lease)
	return nil
}

// claim returns the holder if that is someone else.
func (l *RestartLock) claim(ctx context.Context, me string) (holder string, err error) {
	err = l.through(ctx, func(ctx context.Context, c *etcd.Client) error {
		if l.lease != 0 {
			if _, err := c.KeepAliveOnce(ctx, l.lease); etcd.Is(err, rpctypes.ErrLeaseNotFound) {
				l.lease = 0
			}
		}
		if l.lease == 0 {
			grant, err := c.Grant(ctx, int64(restartLockTTL.Seconds()))
			if err != nil {
				return err
			}
			l.lease = grant.ID
		}
		resp, err := c.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(restartLockKey), "=", 0)).
			Then(clientv3.OpPut(restartLockKey, me, clientv3.WithLease(l.lease))).Else(clientv3.OpGet(restartLockKey)).Commit()
		if err != nil || resp.Succeeded {
			return err
		}
		if kv := resp.Responses[0].GetResponseRange().Kvs[0]; clientv3.LeaseID(kv.Lease) != l.lease {
			holder = string(kv.Value)
		}
		return nil
	})
	return holder, err
}

// Close gives the lock up. Should that fail, its lease ends by itself.
func (l *RestartLock) Close(ctx context.Context) {
	l.stop()
	if l.lease != 0 {
		_ = l.through(context.WithoutCancel(ctx), func(ctx context.Context, c *etcd.Client) error {
			_, err := c.Revoke(ctx, l.lease)
			return err
		})
	}
	for _, c := range l.clients {
		c.Close()
	}
}
