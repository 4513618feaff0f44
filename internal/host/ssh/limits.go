package ssh

import (
	"context"
	"fmt"
	"sync"

	"github.com/etcdform/etcdform/internal/host"
)

const (
	maxLogins  = 32
	maxUploads = 32
	// maxLoginsPerServer keeps a shared jump host near sshd's default MaxStartups,
	// above which it drops connections at random, other people's too.
	maxLoginsPerServer = 8
)

// Limits bound the costly work of all the hosts that share them.
type Limits struct {
	logins, uploads slots

	mu      sync.Mutex
	servers map[string]slots
}

// NewLimits returns the limits for one run.
func NewLimits() *Limits {
	return &Limits{logins: make(slots, maxLogins), uploads: make(slots, maxUploads), servers: map[string]slots{}}
}

// enter waits for a turn to log in along a route.
func (l *Limits) enter(ctx context.Context, route []hop) (leave func(), err error) {
	l.mu.Lock()
	first := route[0].address()
	if l.servers[first] == nil {
		l.servers[first] = make(slots, maxLoginsPerServer)
	}
	server := l.servers[first]
	l.mu.Unlock()
	return takeBoth(ctx, server, l.logins)
}

// takeBoth waits for the narrow limit first, so that it takes nothing of the wide
// one from others meanwhile.
func takeBoth(ctx context.Context, narrow, wide slots) (release func(), err error) {
	if err := narrow.take(ctx); err != nil {
		return nil, err
	}
	if err := wide.take(ctx); err != nil {
		narrow.release()
		return nil, err
	}
	return func() {
		wide.release()
		narrow.release()
	}, nil
}

// slots bounds how many of something are in use.
type slots chan struct{}

// take waits until ctx's deadline, or for CommandTimeout if it has none.
func (s slots) take(ctx context.Context) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, host.CommandTimeout, fmt.Errorf("other work over SSH did not give way within %s", host.CommandTimeout))
		defer cancel()
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s slots) release() { <-s }
