package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
)

// DefaultWorkspace is the workspace of a run that names none.
const DefaultWorkspace = "default"

// The reasons for which a Backend refuses a call.
var (
	ErrStale     = errors.New("another run has written it meanwhile: run the command again")
	ErrTooLarge  = errors.New("it is too large")
	ErrForeign   = errors.New("it is not etcdform's")
	ErrNotLocked = errors.New("it is not locked")
	ErrWrongID   = errors.New("its lock has another ID")
)

// ErrLockLost is the cause of a context from Lock that ended with the lock.
var ErrLockLost = errors.New("this run has lost the record's lock")

// A Backend stores one record, and one lock, for each workspace. Put and Delete
// are for the lock's holder, and never replace what Get would fail on.
type Backend interface {
	// Get writes nothing, and returns an empty record where there is none.
	Get(ctx context.Context, workspace string) (*Record, error)
	// Put stores r under the next serial, if r has the stored one.
	Put(ctx context.Context, workspace string, r *Record) error
	// Fits returns ErrTooLarge if Put would. It asks no server.
	Fits(r *Record) error
	Delete(ctx context.Context, workspace string) error
	// Workspaces returns those that have a record, sorted.
	Workspaces(ctx context.Context) ([]string, error)
	// Lock does not wait: it returns a *LockedError, also to the holder. The lock
	// outlives ctx, and ends with unlock or with its holder. If it is lost, held is
	// cancelled with the cause ErrLockLost.
	Lock(ctx context.Context, workspace string, h Holder) (held context.Context, unlock func(), err error)
	// Unlock takes the lock away from the holder that has this ID, or returns
	// ErrNotLocked or ErrWrongID.
	Unlock(ctx context.Context, workspace, id string) error
	// Close ends connections. Call each unlock first.
	Close() error
}

// Save replaces old with next. It writes nothing if they are alike, and leaves no
// record rather than an empty one.
func Save(ctx context.Context, b Backend, workspace string, old, next *Record) error {
	switch {
	case alike(old, next):
		return nil
	case next.Empty():
		return b.Delete(ctx, workspace)
	}
	return b.Put(ctx, workspace, next)
}

// alike compares the stored forms, which do not tell an empty list from none.
func alike(a, b *Record) bool {
	if len(a.Resources) != len(b.Resources) {
		return false
	}
	x, xErr := json.Marshal(a)
	y, yErr := json.Marshal(b)
	return xErr == nil && yErr == nil && bytes.Equal(x, y)
}
