// Package keyspace reads and writes many keys in few requests, within a server's
// limits. Every write is guarded by the revision that was read.
package keyspace

import (
	"context"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
)

// InFlight is how many batches are worth sending at once.
const InFlight = 4

// attemptTimeout is short because a change of leader swallows requests: the
// caller would wait in vain while the cluster is healthy again.
const attemptTimeout = 3 * time.Second

// slowLink is the rate, in bytes a second, that a large request is given time for.
const slowLink = 128 << 10

// A Link leads to some member of one cluster. It is safe for concurrent use.
type Link interface {
	// Client waits, within a deadline of its own, for a member that serves.
	Client(ctx context.Context) (*etcd.Client, error)
	// Discard makes the next Client choose a member again.
	Discard(*etcd.Client)
}

// A Store is the keys of one cluster. It is safe for concurrent use.
type Store struct {
	link     Link
	retryFor time.Duration

	mu     sync.Mutex
	limits Limits
}

// New returns a store that repeats an interrupted read until retryFor has passed.
func New(link Link, limits Limits, retryFor time.Duration) *Store {
	return &Store{link: link, limits: limits.OrDefaults(), retryFor: retryFor}
}

type request func(ctx context.Context, c *etcd.Client) error

// attempt sends a request of about size bytes, once.
func (s *Store) attempt(ctx context.Context, c *etcd.Client, size int, send request) error {
	limited, cancel := context.WithTimeout(ctx, attemptTimeout+time.Duration(size)*time.Second/slowLink)
	defer cancel()
	err := send(limited, c)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if etcd.Transient(err) {
		s.link.Discard(c)
	}
	return err
}

// repeat sends an idempotent request until it is answered.
func (s *Store) repeat(ctx context.Context, size int, send request) error {
	deadline := time.Now().Add(s.retryFor)
	for again := false; ; again = true {
		c, err := s.link.Client(ctx)
		if err != nil {
			return err
		}
		// The first failure may only show that the client had gone stale.
		if err = s.attempt(ctx, c, size, send); !etcd.Transient(err) || again && time.Now().After(deadline) {
			return err
		}
		if err := change.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		// The answer may be much larger than expected.
		size += slowLink
	}
}
