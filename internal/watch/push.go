package watch

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/resources/backup"
)

// push goes by the newest backup in the store, so it follows on from an earlier watch, another one, or a push by hand.
func (k *keeper) push(ctx context.Context) {
	t := k.watch.newTask("push", k.block.Load().Address)
	defer t.forget()
	var retry backoff
	for ctx.Err() == nil {
		var next time.Time
		err := k.connected(ctx, func(endpoints []etcd.Endpoint) (err error) {
			next, err = k.pushIfDue(ctx, endpoints)
			return err
		})
		k.pushed.CompareAndSwap(nil, new(time.Now()))
		t.ended(ctx, err)
		if err != nil {
			retry.fail(min(k.watch.Interval, k.spec().Interval))
			_ = change.Sleep(ctx, time.Until(retry.until)) // the loop notices the end
			continue
		}
		retry = backoff{}
		// Each check logs in to every host, so a stream of wake-ups must not start a check each time.
		_ = change.Sleep(ctx, min(time.Until(next), k.watch.Interval, 10*time.Second))
		select {
		case <-time.After(time.Until(next)):
		case <-k.wake:
		case <-ctx.Done():
		}
	}
}

// pushIfDue returns when to ask again.
func (k *keeper) pushIfDue(ctx context.Context, endpoints []etcd.Endpoint) (next time.Time, err error) {
	c, err := etcd.Connect(ctx, endpoints, etcd.ProbeTimeout)
	if err != nil {
		return next, err
	}
	defer c.Close()
	claim := probe.NewClaim(probe.Pushing, k.spec())
	if held, err := claim.Hold(ctx, c); err != nil {
		return next, errors.New(etcd.Reason(err))
	} else if !held {
		return time.Now().Add(min(k.watch.Interval, k.spec().Interval)), nil
	}
	defer claim.Release(ctx, c)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewing.Go(func() {
		for change.Sleep(ctx, probe.ClaimPeriod) == nil {
			_, _ = claim.Hold(ctx, c) // at worst, another watch pushes too
		}
	})
	if next, err = k.nextBackup(ctx, c); err != nil || next.After(time.Now()) {
		return next, err
	}
	next, files := time.Now().Add(k.spec().Interval), k.watch.files.Load()
	defer debug.FreeOSMemory()
	outcome, err := k.watch.execute(ctx, files, k.options(files), run.Push(&backup.Push{Tools: k.watch.Tools}))
	if err == nil {
		k.pushed.Store(new(time.Now()))
	}
	k.watch.tellWarnings(ctx, "push "+k.block.Load().Address, outcome)
	return next, err
}

// nextBackup returns zero if a backup is due now.
func (k *keeper) nextBackup(ctx context.Context, c *etcd.Client) (time.Time, error) {
	status, err := probe.Status(ctx, c)
	if err != nil {
		return time.Time{}, errors.New(etcd.Reason(err))
	}
	s := &backup.Store{Cluster: k.cluster, Spec: k.spec()}
	defer s.Close()
	newest, err := s.Newest(ctx, fmt.Sprintf("%x", status.Header.ClusterId))
	// A backup from a clock that was far ahead must not put off all later ones.
	if needed := k.needed.Swap(0); err != nil || newest.Revision < needed || time.Until(newest.Time) > k.spec().Interval {
		return time.Time{}, err
	}
	// Otherwise a restore would need the old key for the backup, and the new one for the change log.
	if slices.ContainsFunc(k.spec().Recipients, func(key string) bool { return !slices.Contains(newest.Recipients, key) }) {
		return time.Time{}, nil
	}
	return newest.Time.Add(k.spec().Interval), nil
}
