package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/record"
)

// LockTTL is how long a remote lock outlasts its last renewal.
const LockTTL = 10 * time.Second

// A holder that cannot renew gives up lockMargin before another could get in.
const (
	lockMargin    = time.Second
	renewInterval = time.Second
)

// Renewing is the watch, for record.Hold, of a lock whose LockTTL began no sooner than since.
func Renewing(since time.Time, renew func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for change.Sleep(ctx, renewInterval) == nil {
			began := time.Now()
			inTime, cancel := context.WithDeadline(ctx, since.Add(LockTTL-lockMargin))
			err := renew(inTime)
			for err != nil && !errors.Is(err, record.ErrTakenAway) && change.Sleep(inTime, RetryInterval) == nil {
				began = time.Now()
				err = renew(inTime)
			}
			cancel()
			if errors.Is(err, record.ErrTakenAway) {
				return record.ErrTakenAway
			} else if err != nil {
				return fmt.Errorf("it could not be renewed: %w", err)
			}
			since = began
		}
		return nil
	}
}
