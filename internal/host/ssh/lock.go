package ssh

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/host"
)

const (
	// The machine ends a shell that holds the lock 28 s after it was last renewed. That
	// is longer than these two together, so the holder learns of a loss before another
	// can take the lock.
	heartbeat, renewTimeout = 5 * time.Second, 20 * time.Second

	releaseTimeout = 2 * time.Second
)

// Lock implements host.Host. The shell holds the lock, which saves a session and its sudo.
func (h *Host) Lock(ctx context.Context, holder string) (*host.Lock, error) {
	s, err := h.openShell(ctx)
	if err != nil {
		return nil, err
	}
	// Giving up on the answer would leave a lock that nobody releases.
	verdict, err := h.onLock(s, renewTimeout, "ef_lock", host.Layout{}.LockFile(), holder)
	if err != nil {
		return nil, err
	} else if encoded, held := strings.CutPrefix(verdict, "held"); held {
		text, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
		return nil, &host.LockedError{Host: h.name, Holder: string(text)}
	} else if verdict != "" {
		return nil, h.failure(fmt.Errorf("cannot take the lock: %s", verdict))
	}
	released, lost := make(chan struct{}), make(chan struct{})
	go func() {
		if !h.hold(s, released) {
			close(lost)
		}
	}()
	return &host.Lock{Lost: lost, Release: sync.OnceFunc(func() {
		close(released)
		h.unlock(s)
	})}, nil
}

// unlock waits for the answer of a near machine, so that the next run can take the lock at once. On a distant machine, the login of
// that run takes many round trips longer than this request.
func (h *Host) unlock(s *shell) {
	if !h.distant.Load() {
		_, _ = h.onLock(s, releaseTimeout, "ef_unlock")
		return
	}
	r := newRequest("", "ef_unlock")
	r.onLock = true
	select {
	case s.requests <- r:
	case <-s.done:
	case <-time.After(releaseTimeout):
		s.finish(h.failure(errors.New("the shell on the machine takes no request")))
	}
}

// hold reports whether the lock lasted until it was released.
func (h *Host) hold(s *shell, released <-chan struct{}) bool {
	for {
		select {
		case <-time.After(heartbeat):
			_, _ = h.onLock(s, renewTimeout, "ef_renew") // a failure ends the shell
		case <-released:
			return true
		case <-s.done:
			select {
			case <-released:
				return true
			default:
				return false
			}
		}
	}
}

// onLock calls one of the lock's functions. Without an answer in time the state of the
// lock is unknown, so the shell is ended, and the lock with it.
func (h *Host) onLock(s *shell, limit time.Duration, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), limit,
		h.failure(fmt.Errorf("the shell on the machine did not answer for %s: run again to go on", limit)))
	defer cancel()
	r := newRequest("", argv...)
	r.onLock = true
	answer, err := s.call(ctx, r)
	if err != nil {
		s.finish(err)
	}
	return strings.TrimSpace(string(answer.out)), err
}
