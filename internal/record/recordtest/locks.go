package recordtest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/record"
)

// BeyondTTL is longer than a lock lasts without renewal.
const BeyondTTL = 13 * time.Second

// Held is a lock that a test has taken.
type Held struct {
	context.Context
	Holder record.Holder
	Unlock func()
}

// Lock takes a lock that is free, until the test ends.
func Lock(t *testing.T, b record.Backend, workspace string) Held {
	t.Helper()
	h := record.NewHolder("apply")
	ctx, unlock, err := b.Lock(t.Context(), workspace, h)
	Is(t, err, nil)
	t.Cleanup(unlock)
	return Held{ctx, h, unlock}
}

// Lasts checks that the lock is not lost within that time.
func (h Held) Lasts(t *testing.T, d time.Duration) {
	t.Helper()
	select {
	case <-h.Done():
	case <-time.After(d):
	}
	Is(t, context.Cause(h), nil)
}

// IsLost waits for the holder to notice.
func (h Held) IsLost(t *testing.T) {
	t.Helper()
	select {
	case <-h.Done():
	case <-time.After(waitLimit):
	}
	Is(t, context.Cause(h), record.ErrLockLost)
}

// LockedBy checks that the default workspace is refused, even to its holder.
func LockedBy(t *testing.T, b record.Backend, h record.Holder) {
	t.Helper()
	for _, contender := range []record.Holder{record.NewHolder("destroy"), h} {
		_, _, err := b.Lock(t.Context(), workspace, contender)
		if locked, ok := errors.AsType[*record.LockedError](err); !ok || locked.Holder != h {
			t.Fatalf("got the error %v, want a lock held by %s", err, h)
		}
	}
}

func locking(t *testing.T, s Subject) {
	b, other := s.Open(t), s.Open(t)
	first := Lock(t, b, workspace)
	LockedBy(t, b, first.Holder)
	LockedBy(t, other, first.Holder)
	Lock(t, other, "other")
	first.Unlock()

	// An interrupted run keeps its lock.
	ctx, interrupt := context.WithCancel(t.Context())
	h := record.NewHolder("apply")
	_, unlock, err := other.Lock(ctx, workspace, h)
	interrupt()
	Is(t, err, nil)
	defer unlock()
	first.Unlock()
	if s.Local == nil {
		Lock(t, b, "third").Lasts(t, BeyondTTL)
	}
	LockedBy(t, b, h)
}

func forcedUnlock(t *testing.T, s Subject) {
	ctx, b, other := t.Context(), s.Open(t), s.Open(t)
	Is(t, other.Unlock(ctx, workspace, "any"), record.ErrNotLocked)
	first := Lock(t, b, workspace)
	Is(t, other.Unlock(ctx, workspace, "wrong"), record.ErrWrongID)
	Is(t, other.Unlock(ctx, workspace, ""), record.ErrWrongID)
	LockedBy(t, other, first.Holder)
	Is(t, other.Unlock(ctx, workspace, first.Holder.ID), nil)
	second := Lock(t, other, workspace)
	first.IsLost(t)
	first.Unlock()
	LockedBy(t, b, second.Holder)
}

// await polls for the lock until ctx ends.
func await(ctx context.Context, b record.Backend) (unlock func(), err error) {
	for h := record.NewHolder("apply"); ; time.Sleep(100 * time.Millisecond) {
		_, unlock, err := b.Lock(ctx, workspace, h)
		if _, locked := errors.AsType[*record.LockedError](err); !locked || ctx.Err() != nil {
			return unlock, err
		}
	}
}

func contenders(t *testing.T, s Subject) {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	var runs errgroup.Group
	var inside atomic.Int32
	start := make(chan struct{})
	for range 10 {
		b := s.Open(t)
		runs.Go(func() error {
			<-start
			unlock, err := await(ctx, b)
			if err != nil {
				return err
			}
			defer unlock()
			defer inside.Add(-1)
			if inside.Add(1) > 1 {
				return errors.New("two runs hold the lock")
			}
			old, err := b.Get(ctx, workspace)
			if err != nil {
				return err
			}
			time.Sleep(50 * time.Millisecond)
			return b.Put(ctx, workspace, Sample(old.Serial))
		})
	}
	close(start)
	Is(t, runs.Wait(), nil)
	holds(t, s.Open(t), Sample(10))
}

func deadHolder(t *testing.T, s Subject) {
	b := s.Open(t)
	h, kill := holdElsewhere(t, s.Config)
	LockedBy(t, b, h)
	kill()
	ctx, cancel := context.WithTimeout(t.Context(), 2*BeyondTTL)
	defer cancel()
	unlock, err := await(ctx, b)
	Is(t, err, nil)
	unlock()
}
