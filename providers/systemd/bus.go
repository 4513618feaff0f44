package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sync/semaphore"

	"github.com/etcdform/etcdform/internal/host"
)

// callTimeout is generous because systemd answers nothing while it reloads.
const callTimeout = 90 * time.Second

const publicSocket = "/run/dbus/system_bus_socket"

// bus is the way to one host's systemd.
type bus struct {
	// Over SSH, privileged costs a session, sudo and a bridge process. public is a forwarded socket of the login user,
	// and serves a run that changes nothing. Without public, such a run takes 1.15 times as long, and two more round trips.
	privileged, public link
	// privilegedOnly is true on this machine, and once public has failed.
	privilegedOnly atomic.Bool

	reloading *semaphore.Weighted
	// asked counts requests for a reload. Those up to served, which reloading
	// protects, were made before a successful reload began.
	asked  atomic.Uint64
	served uint64
}

// link is a connection to systemd that is made again when it drops.
type link struct {
	host       host.Host
	public     bool
	connecting *semaphore.Weighted
	current    atomic.Pointer[connection]
}

type connection struct {
	*sd.Conn
	// manager takes the calls that go-systemd lacks.
	manager dbus.BusObject
}

func newBus(h host.Host) *bus {
	b := &bus{
		privileged: link{host: h, connecting: semaphore.NewWeighted(1)},
		public:     link{host: h, connecting: semaphore.NewWeighted(1), public: true},
		reloading:  semaphore.NewWeighted(1),
	}
	b.privilegedOnly.Store(host.IsLocal(h))
	return b
}

// connectEarly makes the link that queries will use. The public link needs only a login, so it does not wait for the host's facts.
func (b *bus) connectEarly(ctx context.Context) {
	nothing := func(context.Context, *connection) error { return nil }
	if b.privilegedOnly.Load() || b.public.call(ctx, nothing) == nil {
		return
	}
	if facts, err := b.public.host.Facts(ctx); err == nil && facts.Systemd && ctx.Err() == nil {
		b.privilegedOnly.Store(true)
		_ = b.call(ctx, nothing)
	}
}

func (b *bus) close() {
	b.privileged.close()
	b.public.close()
}

func (b *bus) call(ctx context.Context, do func(context.Context, *connection) error) error {
	return b.privileged.call(ctx, do)
}

// query is call for what any user may ask. It uses the public link, unless the host does not allow that.
func (b *bus) query(ctx context.Context, do func(context.Context, *connection) error) error {
	if !b.privilegedOnly.Load() {
		err := b.public.call(ctx, do)
		if err == nil || ctx.Err() != nil || (isReply(err) && !isReply(err, "org.freedesktop.DBus.Error.AccessDenied")) {
			return err
		}
		b.privilegedOnly.Store(true)
		b.public.close()
	}
	return b.call(ctx, do)
}

func (l *link) close() {
	if c := l.current.Swap(nil); c != nil {
		c.Close()
	}
}

// call runs do, which must be safe to repeat: it runs again on a new connection
// if the old one turns out to be lost.
func (l *link) call(ctx context.Context, do func(context.Context, *connection) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		c, err := l.connect(ctx)
		if err != nil {
			return fmt.Errorf("connect to systemd on %s: %w", l.host.Name(), err)
		}
		err = do(ctx, c)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !isReply(err) {
			c.Close()
		} else if !isReply(err, "org.freedesktop.DBus.Error.NoReply") {
			return err
		}
		if attempt == 3 {
			// The cause is not wrapped: it must never pass for an absent file.
			return errors.New("lost the connection to systemd: " + err.Error())
		}
	}
}

func (l *link) connect(ctx context.Context) (*connection, error) {
	if l.connecting.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer l.connecting.Release(1)
	if c := l.current.Load(); c != nil && c.Connected() {
		return c, nil
	}
	c, err := l.handshake(ctx)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	l.current.Store(c)
	return c, nil
}

func (l *link) handshake(ctx context.Context) (*connection, error) {
	stream, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	// The handshake takes no context, so closing is the way to end it.
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	raw, err := dbus.NewConn(stream)
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	// The other end takes the user from the socket.
	if err := raw.Auth([]dbus.Auth{dbus.AuthExternal("")}); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	if l.public {
		// A bus takes messages in order, so the next call need not wait for this answer.
		raw.BusObject().Go("org.freedesktop.DBus.Hello", 0, nil)
	} else if err := greet(ctx, raw); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn, err := sd.NewConnection(func() (*dbus.Conn, error) { return raw, nil })
	return &connection{Conn: conn, manager: raw.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1")}, err
}

func (l *link) open(ctx context.Context) (io.ReadWriteCloser, error) {
	if l.public {
		return l.host.Dial(ctx, "unix", publicSocket)
	}
	return l.host.SystemBus(ctx)
}

// greet says Hello, which a bus demands and systemd's private socket rejects.
// That socket also overlooks a message that arrives together with the end of the
// authentication until another follows, hence the pings.
func greet(ctx context.Context, raw *dbus.Conn) error {
	hello := raw.BusObject().Go("org.freedesktop.DBus.Hello", 0, nil)
	for pause := 20 * time.Millisecond; ; pause *= 2 {
		select {
		case <-hello.Done:
			if isReply(hello.Err) {
				return nil
			}
			return hello.Err
		case <-time.After(pause):
			raw.BusObject().Go("org.freedesktop.DBus.Peer.Ping", dbus.FlagNoReplyExpected, nil)
		case <-ctx.Done():
			return fmt.Errorf("no answer: %w", context.Cause(ctx))
		}
	}
}

// reload returns once a reload that began after the call has ended. Callers
// that wait together share one.
func (b *bus) reload(ctx context.Context) error {
	ticket := b.asked.Add(1)
	if b.reloading.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer b.reloading.Release(1)
	if b.served >= ticket {
		return nil
	}
	covered := b.asked.Load()
	if err := b.call(ctx, func(ctx context.Context, c *connection) error { return c.ReloadContext(ctx) }); err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	b.served = covered
	return nil
}

// isReply reports whether err is an answer from the other end, with one of the
// names if any are given.
func isReply(err error, names ...string) bool {
	var reply dbus.Error
	return errors.As(err, &reply) && (len(names) == 0 || slices.Contains(names, reply.Name))
}

func unlessNoUnit(err error) error {
	if isReply(err, "org.freedesktop.systemd1.NoSuchUnit", "org.freedesktop.DBus.Error.FileNotFound") {
		return nil
	}
	return err
}
