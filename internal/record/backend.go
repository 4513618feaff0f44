package record

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"
)

// DefaultWorkspace is the workspace of a run that names none.
const DefaultWorkspace = "default"

// ErrStale is a write that is not based on the stored record.
var ErrStale = errors.New("another run has written it meanwhile: run the command again")

// A Backend stores one record, and one lock, for each workspace. Put and Delete
// are for the lock's holder, and never replace what Get would fail on.
type Backend interface {
	// Get writes nothing, and returns an empty record where there is none.
	Get(ctx context.Context, workspace string) (*Record, error)
	// Put stores r under the next serial, if r has the stored one.
	Put(ctx context.Context, workspace string, r *Record) error
	Delete(ctx context.Context, workspace string) error
	// Lock does not wait: it returns a *LockedError. The lock ends with its holder,
	// and the context that it returns is cancelled if the lock is lost.
	Lock(ctx context.Context, workspace string, h Holder) (held context.Context, unlock func(), err error)
}

// Save replaces old with next. It writes nothing if they are alike, and leaves no
// record rather than an empty one.
func Save(ctx context.Context, b Backend, workspace string, old, next *Record) error {
	before, beforeErr := encode(old)
	after, afterErr := encode(next)
	switch err := errors.Join(beforeErr, afterErr); {
	case err != nil || bytes.Equal(before, after):
		return err
	case next.Empty():
		return b.Delete(ctx, workspace)
	}
	return b.Put(ctx, workspace, next)
}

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

func (e *LockedError) Error() string {
	return fmt.Sprintf("the record in %s is locked by %s: run again when that has ended, which frees the lock", e.Place, e.Holder)
}
