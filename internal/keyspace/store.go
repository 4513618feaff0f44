// Package keyspace reads and writes many keys in few requests, within a server's
// limits. Every write is guarded by the revision that was read.
package keyspace

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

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

const (
	defaultRequestBytes = 1536 << 10
	defaultTxnOps       = 128
	// framing covers a write's field tags, revision and lease, and the header
	// that the server adds before it measures the request.
	framing = 96
	// grpcAllowance is how far above max-request-bytes etcd sets gRPC's limit.
	grpcAllowance = 512 << 10
)

// Limits bound one transaction. A zero field is etcd's default.
type Limits struct{ RequestBytes, TxnOps int }

// OrDefaults fills in the zero fields.
func (l Limits) OrDefaults() Limits {
	if l.RequestBytes <= 0 {
		l.RequestBytes = defaultRequestBytes
	}
	if l.TxnOps <= 0 {
		l.TxnOps = defaultTxnOps
	}
	return l
}

// Size is what a guarded write takes of a request. It names its key twice.
func Size(key string, value []byte) int { return 2*len(key) + len(value) + framing }

// Limits are those given to New, corrected by what the server has said since.
func (s *Store) Limits() Limits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limits
}

// Batches cuts items into runs that each fit a transaction. An item that is too
// large for any is alone in its run.
func Batches[T any](items []T, limits Limits, size func(T) int) [][]T {
	var batches [][]T
	start, bytes := 0, 0
	for i, item := range items {
		n := size(item)
		if i > start && (i-start >= limits.TxnOps || bytes+n > limits.RequestBytes) {
			batches = append(batches, items[start:i])
			start, bytes = i, 0
		}
		bytes += n
	}
	if start < len(items) {
		batches = append(batches, items[start:])
	}
	return batches
}

var grpcLimit = regexp.MustCompile(`received message larger than max \(\d+ vs\. (\d+)\)`)

// TooLarge reports whether the server turned a request away for its bytes.
func TooLarge(err error) bool {
	return err != nil && (etcd.Is(err, rpctypes.ErrRequestTooLarge) || grpcLimit.MatchString(err.Error()))
}

// shrink reports whether err asks for a smaller transaction than one of that many
// operations and bytes, and remembers it for those that follow.
func (s *Store) shrink(err error, ops, bytes int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case ops < 2:
		return false
	case etcd.Is(err, rpctypes.ErrTooManyOps):
		s.limits.TxnOps = min(s.limits.TxnOps, ops/2)
	case TooLarge(err):
		s.limits.RequestBytes = min(s.limits.RequestBytes, bytes/2)
	default:
		return false
	}
	return true
}

// RequestLimit returns the server's limit on a request if that is below size, and
// otherwise size. The caller must be allowed to read key.
//
// No call reports the limit, and etcd applies it to writes only. But gRPC's own
// limit follows from it, applies to reads too, and is named in the refusal.
func (s *Store) RequestLimit(ctx context.Context, key string, size int) (int, error) {
	padded := clientv3.Compare(clientv3.Value(key), "=", strings.Repeat("\x00", size+grpcAllowance))
	err := s.repeat(ctx, size+grpcAllowance, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.Txn(ctx).If(padded).Commit()
		return err
	})
	if err == nil {
		return size, nil
	}
	match := grpcLimit.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, err
	}
	limit, err := strconv.Atoi(match[1])
	if err != nil {
		return 0, fmt.Errorf("read the server's request limit: %w", err)
	}
	return min(limit-grpcAllowance, size), nil
}
