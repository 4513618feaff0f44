package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/hint"
)

// Holder says who has a lock.
type Holder struct {
	ID        string    `json:"id"`
	User      string    `json:"user"`
	Machine   string    `json:"machine"`
	PID       int       `json:"pid"`
	Operation string    `json:"operation"`
	Since     time.Time `json:"since"`
}

// NewHolder describes this process.
func NewHolder(operation string) Holder {
	h := Holder{
		ID: rand.Text()[:12], User: "uid " + strconv.Itoa(os.Geteuid()), PID: os.Getpid(),
		Operation: operation, Since: time.Now().UTC().Truncate(time.Second),
	}
	if u, err := user.Current(); err == nil {
		h.User = u.Username
	}
	h.Machine, _ = os.Hostname() // the rest still helps without it
	return h
}

func (h Holder) String() string {
	if h.ID == "" {
		return "another run"
	}
	return fmt.Sprintf("%s on %s (%s, pid %d, since %s)", h.User, h.Machine, h.Operation, h.PID, h.Since.Format(time.RFC3339))
}

// LockedError is a lock that another run holds.
type LockedError struct {
	Place  string
	Holder Holder
}

// Fact is the error without its advice.
func (e *LockedError) Fact() string {
	return fmt.Sprintf("the record in %s is locked by %s", e.Place, e.Holder)
}

func (e *LockedError) Error() string {
	text := e.Fact() + ": run again when that has ended, which frees the lock"
	if e.Holder.ID != "" {
		text += ". If it is stuck, take the lock away by its ID: " + hint.Unlock + " " + e.Holder.ID
	}
	return text
}

// LockFailure adds the place to an error of Backend.Lock.
func LockFailure(place string, err error) error {
	if _, locked := errors.AsType[*LockedError](err); locked {
		return err
	}
	return fmt.Errorf("cannot lock the record in %s: %w", place, err)
}

// UnlockFailure adds the place to an error of Backend.Unlock. It passes nil on.
func UnlockFailure(place string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot unlock the record in %s: %w", place, err)
}

// WrongID returns ErrWrongID with the holder of the lock.
func WrongID(h Holder) error { return fmt.Errorf("%w (%s, held by %s)", ErrWrongID, h.ID, h) }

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
