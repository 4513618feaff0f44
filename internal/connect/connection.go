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

// quickTimeout is how long to try a server that is not being waited for.
const quickTimeout = time.Second

// quorumTimeout is how long a server that failed gets to show a quorum.
const quorumTimeout = 3 * time.Second

// Connection is shared by all blocks that reach one cluster the same way. It has
// one lazily made client, remade through any member that serves after a transient
// error. It is safe for concurrent use.
type Connection struct {
	// LoginPending, if set before use, reports whether the plan has yet to give the
	// connection's user its login or its rights.
	LoginPending func() bool
	// Destroying, if set before use, says that the run destroys the server too.
	Destroying bool

	Route Route
	// Server is nil when the files do not declare it.
	Server Server

	mu     sync.Mutex
	client *etcd.Client
	// epoch is the server's as of client.
	epoch int32
	// opened includes discarded clients, which may still have calls in flight.
	opened []*etcd.Client
	urls   []string
	// awaitedSince is when the wait for the present outage began. All blocks
	// count their timeouts from it, so that a dead server is waited out once.
	awaitedSince time.Time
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
	_, err := (&Link{Connection: c, timeout: quorumTimeout}).Client(ctx)
	return err != nil
}

func (c *Connection) Limits() Limits {
	if c.Server == nil {
		return Limits{}
	}
	return c.Server.Limits()
}

// LinkFor returns the link to observe with. The first observation is the check before any change, and only tries the
// server: the run itself may be about to bring the server up.
func (c *Connection) LinkFor(availability Availability, first bool, timeout time.Duration) *Link {
	switch {
	case availability == Stopped:
		return &Link{Connection: c}
	case availability == Failed:
		return &Link{Connection: c, timeout: min(quorumTimeout, timeout)}
	case first:
		return &Link{Connection: c, timeout: min(quickTimeout, timeout)}
	}
	return &Link{Connection: c, timeout: timeout, awaits: true}
}

// Await returns a store that waits up to timeout for each outage.
func (c *Connection) Await(timeout time.Duration) *keyspace.Store {
	return c.LinkFor(Available, false, timeout).Store()
}

// Link is one piece of work's use of a Connection. Once it has given up
// it fails at once, or every remaining batch would try again in turn.
type Link struct {
	*Connection
	timeout time.Duration
	awaits  bool
	gaveUp  error // guarded by Connection.mu
}

// Store reads and writes keys over the link.
func (l *Link) Store() *keyspace.Store { return keyspace.New(l, l.Limits().Txn, l.timeout) }

func (l *Link) Client(ctx context.Context) (*etcd.Client, error) {
	l.mu.Lock()
	if l.Server != nil && l.epoch != l.Server.Epoch() {
		l.client, l.epoch = nil, l.Server.Epoch()
	}
	client, err, timeout := l.client, l.gaveUp, l.timeout
	if client == nil && err == nil && l.awaits {
		if l.awaitedSince.IsZero() {
			l.awaitedSince = time.Now()
		}
		timeout = max(l.timeout-time.Since(l.awaitedSince), min(l.timeout, quickTimeout))
	}
	l.mu.Unlock()
	if client != nil {
		return client, nil
	}
	if err != nil {
		return nil, err
	}

	client, err = l.connect(ctx, timeout)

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

func (l *Link) connect(ctx context.Context, timeout time.Duration) (*etcd.Client, error) {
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
	if giver, ok := l.Route.(Giver); ok {
		if client := giver.TakeClient(); client != nil {
			return client, nil
		}
	}

	var client *etcd.Client
	var last error
	err = change.Poll(ctx, timeout, func() (bool, error) {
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
