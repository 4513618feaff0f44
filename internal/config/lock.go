package config

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/record"
)

// Lock keeps other runs away until Close.
func (r *Run) Lock(ctx context.Context, operation string) (context.Context, error) {
	deadline := time.Now().Add(r.options.LockTimeout)
	ctx, err := r.lockRecord(ctx, operation, deadline)
	if err != nil {
		return nil, err
	}
	return r.lockHosts(ctx, operation, deadline)
}

func (r *Run) lockRecord(ctx context.Context, operation string, deadline time.Time) (held context.Context, err error) {
	if err := r.openBackend(); err != nil {
		return nil, err
	}
	var unlock func()
	waiting := func(locked *record.LockedError) { r.waiting(errors.New(locked.Fact())) }
	err = awaitLock(ctx, deadline, waiting, func() (err error) {
		held, unlock, err = r.backend.Lock(ctx, r.workspace(), record.NewHolder(operation))
		return err
	})
	if err != nil {
		return nil, err
	}
	// As a closer it outlasts the hosts' locks, which the next holder will want.
	r.closers, r.held = append(r.closers, unlock), held
	return held, r.Recall(held)
}

func (r *Run) waiting(locked error) {
	if r.options.Waiting != nil {
		r.options.Waiting(locked)
	}
}

// awaitLock tries until the deadline, for as long as take fails with a Locked.
func awaitLock[Locked error](ctx context.Context, deadline time.Time, waiting func(Locked), take func() error) error {
	const pause = 100 * time.Millisecond
	for first := true; ; first = false {
		err := take()
		locked, is := errors.AsType[Locked](err)
		if !is || time.Until(deadline) <= 0 {
			return err
		}
		if first {
			waiting(locked)
		}
		// Runs that wait together should not keep asking together.
		if change.Sleep(ctx, min(pause+mathrand.N(2*pause), time.Until(deadline))) != nil {
			return fmt.Errorf("interrupted while waiting for a lock: %w", context.Cause(ctx))
		}
	}
}

// lockHosts takes the lock of each host that the run has members on. One that
// does not answer now is locked if it answers later, before it is observed.
func (r *Run) lockHosts(ctx context.Context, operation string, deadline time.Time) (context.Context, error) {
	ctx, lose := context.WithCancelCause(ctx)
	machine, _ := os.Hostname()
	facts, _ := r.site("").Facts(ctx)
	// The last word tells apart two runs of one process.
	holder := fmt.Sprintf("%s on %s (%s, pid %d, since %s, run %s)",
		facts.User, machine, operation, os.Getpid(), time.Now().UTC().Format(time.RFC3339), strings.ToLower(rand.Text()[:6]))
	for on, site := range r.sites {
		waiting := func(locked *host.LockedError) {
			// The others are claimed in the middle of a step, which shows its own progress.
			if r.managed[on] {
				r.waiting(locked)
			}
		}
		lock := &hostLock{host: site.Host, holder: holder, deadline: deadline, waiting: waiting, lose: lose, released: make(chan struct{})}
		site.Claim, r.unlockers = lock.claim, append(r.unlockers, lock.release)
	}
	r.unlockers = append(r.unlockers, func() { lose(nil) })

	managed := slices.Sorted(maps.Keys(r.managed))
	slices.SortStableFunc(managed, func(a, b string) int { return strings.Compare(r.config.addressOf(a), r.config.addressOf(b)) })
	var connected sync.WaitGroup
	reachable := make([]bool, len(managed))
	for i, on := range managed {
		connected.Go(func() {
			facts, err := r.site(on).Facts(ctx)
			if reachable[i] = err == nil; reachable[i] && facts.Systemd && !facts.Local {
				r.site(on).Systemd().Connect(ctx)
			}
		})
	}
	connected.Wait()
	// Whoever gets the first host gets the others, so of two runs one proceeds.
	errs, first := make([]error, len(managed)), slices.Index(reachable, true)
	var locked sync.WaitGroup
	for i, on := range managed {
		if i == first {
			if err := r.site(on).Claim(ctx); change.ClassOf(err) == change.Refused {
				return nil, err
			}
		} else if reachable[i] {
			locked.Go(func() { errs[i] = r.site(on).Claim(ctx) })
		}
	}
	locked.Wait()
	if at := slices.IndexFunc(errs, func(err error) bool { return change.ClassOf(err) == change.Refused }); at >= 0 {
		return nil, errs[at]
	}
	return ctx, nil
}

// hostLock is one host's lock for one run.
type hostLock struct {
	host     host.Host
	holder   string
	deadline time.Time
	waiting  func(*host.LockedError)
	lose     context.CancelCauseFunc
	released chan struct{}

	mu      sync.Mutex
	claimed bool
	held    *host.Lock
}

func (l *hostLock) claim(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claimed {
		return nil
	}
	var held *host.Lock
	err := awaitLock(ctx, l.deadline, l.waiting, func() (err error) {
		held, err = l.host.Lock(ctx, l.holder)
		// Two host blocks may name one machine.
		if locked, ok := errors.AsType[*host.LockedError](err); ok && locked.Holder == l.holder {
			l.claimed, err = true, nil
		}
		return err
	})
	if _, locked := errors.AsType[*host.LockedError](err); locked {
		return change.Refuse("%w: run again when that has ended, or wait for it with --lock-timeout", err)
	} else if err != nil || l.claimed {
		return err
	}
	l.claimed, l.held = true, held
	go func() {
		select {
		case <-held.Lost():
			l.lose(fmt.Errorf("the connection to %s was lost, and its lock with it, so the run stops: apply again", l.host.Name()))
		case <-l.released:
		}
	}()
	return nil
}

func (l *hostLock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.released)
	if l.held != nil {
		l.held.Release()
	}
}
