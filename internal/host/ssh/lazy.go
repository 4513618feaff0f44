package ssh

import (
	"context"
	"errors"
	"sync"
	"time"
)

// failureWindow is how long a lasting failure is repeated without a new attempt.
const failureWindow = 30 * time.Second

// lasting marks a failure that is costly to repeat: a timeout, or a refused
// login, of which a few get the operator banned.
type lasting struct{ error }

func isLasting(err error) bool { return errors.As(err, new(lasting)) }

// lifetime is something that can end, for a reason.
type lifetime struct {
	done chan struct{}
	once sync.Once
	// err and at are set once done is closed.
	err error
	at  time.Time
}

// finish keeps the first reason.
func (l *lifetime) finish(err error) {
	l.once.Do(func() {
		l.err, l.at = err, time.Now()
		close(l.done)
	})
}

// ended returns nil until the end.
func (l *lifetime) ended() error {
	select {
	case <-l.done:
		return l.err
	default:
		return nil
	}
}

// lazy makes a value on first use, and again after it has ended. Callers share
// one attempt, which goes on when one of them gives up.
type lazy[T any] struct {
	mu      sync.Mutex
	current *attempt[T]
}

type attempt[T any] struct {
	*lifetime
	ready chan struct{}
	value T
}

// get relies on create to bound its own time, and on the value to finish the
// lifetime that it is given.
func (l *lazy[T]) get(ctx context.Context, create func(*lifetime) (T, error)) (T, error) {
	var none T
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	l.mu.Lock()
	a := l.current
	if a == nil || a.ended() != nil && (!isLasting(a.err) || time.Since(a.at) > failureWindow) {
		a = &attempt[T]{lifetime: &lifetime{done: make(chan struct{})}, ready: make(chan struct{})}
		l.current = a
		go func() {
			defer close(a.ready)
			var err error
			if a.value, err = create(a.lifetime); err != nil {
				a.finish(err)
			}
		}()
	}
	l.mu.Unlock()
	select {
	case <-a.ready:
		return a.value, a.ended()
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
