package record

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrTakenAway is why a lock is lost that another run has removed.
var ErrTakenAway = errors.New("it was unlocked, or has expired")

// Hold runs watch, which returns why the lock was lost, until unlock is called.
// An interrupted run still needs its lock to record what it did, so the end of
// ctx does not end the watch.
func Hold(ctx context.Context, release func(), watch func(context.Context) error) (held context.Context, unlock func()) {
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
