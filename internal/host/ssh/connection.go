package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"
)

const (
	// loginTimeout bounds a login, and the start of a session, on a machine that answers.
	loginTimeout = 20 * time.Second
	// A connection is given up after silentSeconds without a byte, with a
	// keepalive every keepaliveSeconds of that time.
	keepaliveSeconds = 3
	silentSeconds    = 14
	nearTime         = time.Millisecond
	// keepalive is a request that does nothing but get an answer.
	keepalive = "keepalive@openssh.com"
	// maxSessions is sshd's default limit for one connection.
	maxSessions = 10
)

// connection is a login to the machine.
type connection struct {
	*lifetime
	client *ssh.Client
	// sessions leaves one over for the shell.
	sessions *semaphore.Weighted
}

// heardConn notes that bytes arrive, which shows life even while the answer to
// a keepalive waits behind a transfer.
type heardConn struct {
	net.Conn
	heard atomic.Bool
}

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
		acknowledge(c.Conn)
	}
	return n, err
}

func (h *Host) connect(ctx context.Context) (*connection, error) {
	if h.life.Err() != nil {
		return nil, context.Cause(h.life)
	}
	return h.connection.get(ctx, h.newConnection)
}

func (h *Host) newConnection(life *lifetime) (*connection, error) {
	leave, err := h.limits.enter(h.life, h.route)
	if err != nil {
		return nil, h.failure(err)
	}
	defer leave()
	start := time.Now()
	c := &connection{lifetime: life, sessions: semaphore.NewWeighted(maxSessions - 1)}
	var wire *heardConn
	connect := h.connectFirstHop
	for i, p := range h.route {
		if c.client, wire, err = logIn(h.life, connect, p); err != nil {
			if i < len(h.route)-1 {
				err = fmt.Errorf("jump host %s: %w", p.hostName, err)
			}
			return nil, h.failure(err)
		}
		go func(client *ssh.Client) {
			<-life.done
			_ = client.Close()
		}(c.client)
		connect = forwarder{c.client}.connect
	}
	h.log.Debug("connected over SSH", "host", h.name, "address", h.target().address(), "user", h.target().user, "took", time.Since(start))
	go func() {
		life.finish(h.failure(fmt.Errorf("the SSH connection was cut (%w): run again to go on", c.client.Wait())))
	}()
	h.near.Store(isNear(wire.Conn))
	go h.keepAlive(c, wire)
	return c, nil
}

// keepAlive counts ticks, not time, so that a process that was suspended does
// not blame the machine.
func (h *Host) keepAlive(c *connection, wire *heardConn) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for quiet := 0; quiet < silentSeconds; {
		select {
		case <-c.done:
			return
		case <-h.life.Done():
			c.finish(context.Cause(h.life))
			return
		case <-ticker.C:
		}
		if quiet++; wire.heard.Swap(false) {
			quiet = 0
		} else if quiet == keepaliveSeconds {
			go func() { _, _, _ = c.client.SendRequest(keepalive, true, nil) }()
		}
	}
	c.finish(h.failure(lasting{fmt.Errorf("no answer from %s for %d s: check the machine and the network, then run again",
		h.target().address(), silentSeconds)}))
}

// blame prefers the end of the connection to err, which is then only its
// symptom and may be seen a moment earlier.
func (c *connection) blame(err error) error {
	select {
	case <-c.done:
		return c.err
	case <-time.After(100 * time.Millisecond):
		return err
	}
}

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
