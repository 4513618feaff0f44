package host

import (
	"cmp"
	"fmt"
	"sync"
)

// Lock is a machine's lock, held.
type Lock struct {
	release func()
	lost    <-chan struct{}
}

// NewLock is for implementations of Host. Lost is nil for a lock that cannot be lost.
func NewLock(release func(), lost <-chan struct{}) *Lock {
	return &Lock{release: sync.OnceFunc(release), lost: lost}
}

// Release gives the lock up. It may be called again, and after a loss.
func (l *Lock) Release() { l.release() }

// Lost is closed when the lock ends other than by Release.
func (l *Lock) Lost() <-chan struct{} { return l.lost }

// LockedError is a lock that is held already.
type LockedError struct {
	// Host is the machine's Name.
	Host string
	// Holder is exactly the text given to Lock, or empty if there is none.
	Holder string
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("%s is locked by %s", e.Host, cmp.Or(e.Holder, "another process"))
}
