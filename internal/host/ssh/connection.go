package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// loginTimeout bounds a login, and the start of a session, on a machine that answers.
	loginTimeout = 20 * time.Second
	// A connection is given up after silentSeconds without a byte, with a
	// keepalive every keepaliveSeconds of that time.
	keepaliveSeconds = 3
	silentSeconds    = 14
	nearTime         = time.Millisecond
	distantTime      = 20 * time.Millisecond
	// keepalive is a request that does nothing but get an answer.
	keepalive = "keepalive@openssh.com"
)

// connection is a login to the machine.
type connection struct {
	*lifetime
	client *ssh.Client
	// sessions counts those that sshd has granted, and that have not ended.
	sessions atomic.Int32
}

// heardConn notes that bytes arrive, which shows life even while the answer to
// a keepalive waits behind a transfer.
type heardConn struct {
	net.Conn
	heard, written atomic.Bool
	// first is the first line, which explains a server that does not speak SSH.
	first     transcript
	pastFirst bool
}

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
		if !c.pastFirst {
			var line []byte
			line, _, c.pastFirst = bytes.Cut(p[:n], []byte("\n"))
			_, _ = c.first.Write(line)
		}
		acknowledge(c.Conn)
	}
	return n, err
}

// Write reads the last words of a server that has hung up already, since a client writes before it reads.
func (c *heardConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if first := !c.written.Swap(true); first && err != nil {
		_, _ = c.Read(make([]byte, 256))
	}
	return n, err
}

// connect returns the first connection, which is the only one unless sessions are scarce.
func (h *Host) connect(ctx context.Context) (*connection, error) {
	if h.life.Err() != nil {
		return nil, context.Cause(h.life)
	}
	return h.pool.connections[0].get(ctx, h.newConnection)
}

func (h *Host) newConnection(life *lifetime) (*connection, error) {
	if h.refusedEarlier != nil {
		return nil, h.refusedEarlier
	}
	leave, err := h.limits.enter(h.life, h.route)
	if err != nil {
		return nil, h.failure(err)
	}
	defer leave()
	start := time.Now()
	c := &connection{lifetime: life}
	var wire *heardConn
	if !h.viaMaster.Load() {
		c.client, wire, err = h.followRoute(life)
	}
	if h.viaMaster.Load() || errors.As(err, new(refusal)) {
		if client, masterWire, masterErr := joinMaster(h.life, h.target()); masterErr == nil {
			h.viaMaster.Store(true)
			c.client, wire, err = client, masterWire, nil
			closeWith(life, client)
		} else if h.viaMaster.Swap(false) {
			err = fmt.Errorf("the control master of ssh has ended: %w", masterErr)
		}
	}
	h.refused.Store(errors.As(err, new(refusal)))
	if err != nil {
		return nil, h.failure(err)
	}
	h.log.Debug("connected over SSH", "host", h.name, "address", h.target().address(), "user", h.target().user, "took", time.Since(start))
	go func() {
		cause := c.client.Wait().Error()
		if x, ok := wire.Conn.(*proxy); ok {
			cause += quoting("the ProxyCommand", x.said.String())
		}
		life.finish(h.failure(fmt.Errorf("the SSH connection was cut (%s): run again to go on", cause)))
	}()
	rtt := roundTrip(wire.Conn)
	h.near.Store(rtt > 0 && rtt < nearTime)
	h.distant.Store(rtt > distantTime)
	go h.keepAlive(c, wire)
	return c, nil
}

// followRoute logs in to each jump host in turn, and then to the machine.
func (h *Host) followRoute(life *lifetime) (client *ssh.Client, wire *heardConn, err error) {
	connect := h.firstHop
	for i, p := range h.route {
		if client, wire, err = logIn(h.life, connect, p); err != nil && i < len(h.route)-1 {
			return nil, nil, fmt.Errorf("jump host %s: %w", p.hostName, err)
		} else if err != nil {
			return nil, nil, err
		}
		closeWith(life, client)
		connect = forwarder{client}.nextHop
	}
	return client, wire, nil
}

func closeWith(life *lifetime, client *ssh.Client) {
	go func() {
		<-life.done
		_ = client.Close()
	}()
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
			go h.ping(c)
		}
	}
	c.finish(h.failure(lasting{fmt.Errorf("no answer from %s for %d s: check the machine and the network, then run again",
		h.target().address(), silentSeconds)}))
}

func (h *Host) ping(c *connection) {
	if h.viaMaster.Load() {
		// A control master hangs up on a request that it does not know. It passes a channel on, and sshd refuses that.
		_, _, _ = c.client.OpenChannel(keepalive, nil)
		return
	}
	_, _, _ = c.client.SendRequest(keepalive, true, nil)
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

func (l lasting) Unwrap() error { return l.error }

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
	// failure is why there is no value.
	failure error
}

// failure returns why the latest attempt gave no value, without making another.
func (l *lazy[T]) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		return nil
	}
	select {
	case <-l.current.ready:
		return l.current.failure
	default:
		return nil
	}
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
			if a.value, a.failure = create(a.lifetime); a.failure != nil {
				a.finish(a.failure)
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
