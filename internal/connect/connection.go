// Package connect leads clients to a cluster: routes, logins, and one shared connection that waits out an outage.
package connect

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// QuickTimeout is how long to try a server that is not being waited for.
const QuickTimeout = time.Second

// QuorumTimeout is how long a server that failed gets to show a quorum.
const QuorumTimeout = 3 * time.Second

// Connection is shared by all blocks that reach one cluster the same way. It has
// one lazily made client, remade through any member that serves after a transient
// error. It is safe for concurrent use.
type Connection struct {
	// LoginPending, if set before use, reports whether the plan has yet to give the
	// connection's user its login or its rights.
	LoginPending func() bool
	// Destroying, if set before use, says that the run destroys the server too.
	Destroying bool

	Route  Route
	Server Server

	mu     sync.Mutex
	client *etcd.Client
	// opened includes discarded clients, which may still have calls in flight.
	opened []*etcd.Client
	urls   []string
	// awaitedSince is when the wait for the present outage began. All blocks
	// count their timeouts from it, so that a dead server is waited out once.
	awaitedSince time.Time
}

// New does not connect. server is nil when the files do not declare it.
func New(route Route, server Server) *Connection {
	return &Connection{Route: route, Server: server}
}

// Close ends all calls.
func (c *Connection) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.opened {
		client.Close()
	}
	c.client, c.opened = nil, nil
}

func (c *Connection) AwaitsLogin() bool { return c.LoginPending != nil && c.LoginPending() }

func (c *Connection) Availability() Availability {
	if c.AwaitsLogin() {
		return Starting
	}
	if c.Server == nil {
		return Available
	}
	return c.Server.Availability()
}

// Abandoned reports whether a destroy has nothing to delete here. A server that is
// leaving is planned after its data, so only a call shows that it is already down.
func (c *Connection) Abandoned(ctx context.Context) bool {
	if gone := c.Availability() == Stopped; gone || !c.Destroying {
		return gone
	}
	_, err := (&Link{Connection: c, timeout: QuorumTimeout}).Client(ctx)
	return err != nil
}

func (c *Connection) Limits() Limits {
	if c.Server == nil {
		return Limits{}
	}
	return c.Server.Limits()
}

// Link returns one piece of work's use of the connection. With awaits, the timeout counts from the start of the outage.
func (c *Connection) Link(timeout time.Duration, awaits bool) *Link {
	return &Link{Connection: c, timeout: timeout, awaits: awaits}
}

// Await returns a store that waits up to timeout for each outage.
func (c *Connection) Await(timeout time.Duration) *keyspace.Store {
	return c.store(&Link{Connection: c, timeout: timeout, awaits: true})
}

// Try returns a store that tries for that long, which counts towards no timeout.
func (c *Connection) Try(d time.Duration) *keyspace.Store {
	return c.store(&Link{Connection: c, timeout: d})
}

func (c *Connection) store(link *Link) *keyspace.Store {
	limits := c.Limits()
	return keyspace.New(link, keyspace.Limits{RequestBytes: limits.RequestBytes, TxnOps: limits.TxnOps}, link.timeout)
}

// Link is one piece of work's use of a Connection. Once it has given up
// it fails at once, or every remaining batch would try again in turn.
type Link struct {
	*Connection
	timeout time.Duration
	awaits  bool
	gaveUp  error // guarded by Connection.mu
}

func (l *Link) Client(ctx context.Context) (*etcd.Client, error) {
	l.mu.Lock()
	client, err, patience := l.client, l.gaveUp, l.timeout
	if client == nil && err == nil && l.awaits {
		if l.awaitedSince.IsZero() {
			l.awaitedSince = time.Now()
		}
		patience = max(l.timeout-time.Since(l.awaitedSince), min(l.timeout, QuickTimeout))
	}
	l.mu.Unlock()
	if client != nil {
		return client, nil
	}
	if err != nil {
		return nil, err
	}

	client, err = l.connect(ctx, patience)

	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() == nil {
		l.gaveUp = err
		if !errors.As(err, new(*UnreachableError)) {
			l.awaitedSince = time.Time{}
		}
	}
	switch {
	case err != nil:
		return nil, err
	case l.client != nil:
		client.Close()
	default:
		l.client, l.opened = client, append(l.opened, client)
	}
	return l.client, nil
}

func (l *Link) Discard(client *etcd.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client == client {
		l.client = nil
	}
}

func (l *Link) connect(ctx context.Context, patience time.Duration) (*etcd.Client, error) {
	endpoints, err := l.Route.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	urls := make([]string, len(endpoints))
	for i, e := range endpoints {
		urls[i] = e.URL
	}
	l.mu.Lock()
	l.urls = urls
	l.mu.Unlock()

	var client *etcd.Client
	var last error
	err = change.Poll(ctx, patience, func() (bool, error) {
		if client, err = etcd.Connect(ctx, endpoints, 0); err == nil || ctx.Err() != nil {
			return true, err
		}
		advice, lasting := diagnoseConnection(ctx, endpoints, err)
		if lasting {
			return true, fmt.Errorf("%s; %s", err.Error(), advice)
		}
		change.Report(ctx, change.Progress{Text: "waiting for etcd at " + l.URLs()})
		last = &UnreachableError{Reason: err.Error(), advice: advice}
		return false, last
	})
	if err != nil && last != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, last
	}
	return client, err
}

func (c *Connection) Reader(availability Availability, timeout time.Duration) *keyspace.Store {
	switch availability {
	case Failed:
		return c.Try(min(QuorumTimeout, timeout))
	case Stopped:
		return c.Try(0)
	default:
		return c.Await(timeout)
	}
}
