package record

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// lockTTL is how long a remote lock outlasts its last renewal.
const lockTTL = 10 * time.Second

// A holder that cannot renew gives up lockMargin before another could get in.
const (
	lockMargin    = time.Second
	renewInterval = time.Second
)

var errTakenAway = errors.New("it was unlocked, or has expired")

// hold runs watch, which returns why the lock was lost, until unlock is called.
// An interrupted run still needs its lock to record what it did, so the end of
// ctx does not end the watch.
func hold(ctx context.Context, release func(), watch func(context.Context) error) (held context.Context, unlock func()) {
	held, lose := context.WithCancelCause(ctx)
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if err := watch(watching); err != nil && watching.Err() == nil {
			lose(fmt.Errorf("%w: %w", ErrLockLost, err))
		}
	})
	return held, sync.OnceFunc(func() {
		stop()
		watcher.Wait()
		release()
		lose(nil)
	})
}

// renewing is the watch of a lock whose lockTTL began no sooner than since.
func renewing(since time.Time, renew func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for pause(ctx, renewInterval) {
			began := time.Now()
			inTime, cancel := context.WithDeadline(ctx, since.Add(lockTTL-lockMargin))
			err := renew(inTime)
			for err != nil && !errors.Is(err, errTakenAway) && pause(inTime, retryInterval) {
				began = time.Now()
				err = renew(inTime)
			}
			cancel()
			if errors.Is(err, errTakenAway) {
				return errTakenAway
			} else if err != nil {
				return fmt.Errorf("it could not be renewed: %w", err)
			}
			since = began
		}
		return nil
	}
}

const retryInterval = 100 * time.Millisecond

// pause reports whether ctx lasted that long.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
