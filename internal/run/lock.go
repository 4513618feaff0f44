package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/site"
)

// lockRecord keeps other runs away until this one is closed. The context ends if the lock is lost.
func (r *run) lockRecord(ctx context.Context) (held context.Context, err error) {
	if err := r.openBackend(); err != nil {
		return nil, err
	}
	var unlock func()
	waiting := func(locked *record.LockedError) { r.options.Waiting(errors.New(locked.Fact())) }
	err = awaitLock(ctx, r.lockDeadline, waiting, func() (err error) {
		held, unlock, err = r.backend.Lock(ctx, r.workspace(), record.NewHolder(r.op.Name))
		return err
	})
	if err != nil {
		return nil, err
	}
	r.onClose(unlock)
	r.lockLost = func() bool { return errors.Is(context.Cause(held), record.ErrLockLost) }
	return held, nil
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
			return change.Interrupted.Errorf(change.Failed, "interrupted while waiting for a lock: %w", context.Cause(ctx))
		}
	}
}

// lockHosts takes the lock of each host that the run has members on. One that
// does not answer now is locked if it answers later, before it is observed.
func (r *run) lockHosts(ctx context.Context) (context.Context, error) {
	ctx, lose := context.WithCancelCause(ctx)
	machine, _ := os.Hostname()
	facts, _ := r.hosts[""].Facts(ctx)
	// The last word tells apart two runs of one process.
	holder := fmt.Sprintf("%s on %s (%s, pid %d, since %s, run %s)",
		facts.User, machine, r.op.Name, os.Getpid(), time.Now().UTC().Format(time.RFC3339), strings.ToLower(rand.Text()[:6]))
	var managed []string
	for _, m := range slices.Concat(r.members()) {
		managed = append(managed, m.Host)
	}
	slices.SortFunc(managed, func(a, b string) int {
		return cmp.Or(cmp.Compare(r.files.AddressOf(a), r.files.AddressOf(b)), cmp.Compare(a, b))
	})
	managed = slices.Compact(managed)

	var locks []*hostLock
	for on, s := range r.hosts {
		waiting := func(locked *host.LockedError) {
			// Other hosts are locked in the middle of a step, which shows its own progress.
			if slices.Contains(managed, on) {
				r.options.Waiting(locked)
			}
		}
		lock := &hostLock{host: s.Host, holder: holder, deadline: r.lockDeadline, waiting: waiting, lose: lose, released: make(chan struct{})}
		s.Claim, locks = lock.claim, append(locks, lock)
	}
	r.onClose(func() {
		parallel.Each(locks, func(_ int, l *hostLock) { l.release() })
		lose(nil)
	})

	reachable := parallel.Map(managed, func(on string) *site.Site {
		s := r.hosts[on]
		s.Systemd().Connect(ctx)
		if _, err := s.Facts(ctx); err != nil {
			return nil
		}
		return s
	})
	reachable = slices.DeleteFunc(reachable, func(s *site.Site) bool { return s == nil })
	claim := func(s *site.Site) error {
		if err := s.Claim(ctx); change.ClassOf(err) == change.Refused {
			return err
		}
		return nil
	}
	// Whoever gets the first host gets the others, so of two runs one proceeds.
	first := min(1, len(reachable))
	if err := parallel.Try(reachable[:first], claim); err != nil {
		return nil, err
	}
	return ctx, parallel.Try(reachable[first:], claim)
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
		return change.Locked.Errorf(change.Refused, "%w: run again when that has ended, or wait for it with "+hint.LockTimeout, err)
	} else if err != nil || l.claimed {
		return err
	}
	l.claimed, l.held = true, held
	go func() {
		select {
		case <-held.Lost:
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
