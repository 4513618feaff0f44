package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/etcdform/etcdform/internal/host"
)

// callTimeout is generous because systemd answers nothing while it reloads.
const callTimeout = 90 * time.Second

// bus is a connection to systemd that is made again when it drops.
type bus struct {
	host host.Host
	// open returns a stream, and the user that the other end sees behind it.
	open    func(context.Context) (stream io.ReadWriteCloser, uid int, err error)
	dialing turn
	current atomic.Pointer[connection]
	// public, while it is not nil, takes the calls that need no privilege.
	public atomic.Pointer[bus]

	reloading turn
	// asked counts requests for a reload. Those up to served, which reloading
	// protects, were made before a successful reload began.
	asked  atomic.Uint64
	served uint64
}

type connection struct {
	*sd.Conn
	// manager takes the calls that go-systemd lacks.
	manager dbus.BusObject
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) release() { <-t }

const publicSocket = "/run/dbus/system_bus_socket"

func newBus(h host.Host) *bus {
	b := &bus{host: h, dialing: make(turn, 1), reloading: make(turn, 1)}
	b.open = func(ctx context.Context) (io.ReadWriteCloser, int, error) {
		facts, err := h.Facts(ctx)
		if err != nil {
			return nil, 0, err
		}
		stream, err := h.SystemBus(ctx)
		return stream, facts.UID, err
	}
	b.public.Store(&bus{host: h, dialing: make(turn, 1), open: func(ctx context.Context) (io.ReadWriteCloser, int, error) {
		facts, err := h.Facts(ctx)
		if err != nil {
			return nil, 0, err
		} else if facts.Local {
			return nil, 0, errors.ErrUnsupported
		}
		stream, err := h.Dial(ctx, "unix", publicSocket)
		return stream, facts.DialUID, err
	}})
	return b
}

func (b *bus) close() {
	if c := b.current.Swap(nil); c != nil {
		c.Close()
	}
	if public := b.public.Load(); public != nil {
		public.close()
	}
}

// look is call for what any user may ask. Over SSH that goes to the bus's socket as
// the login user, which starts no process on the host, so a run that changes nothing
// never needs the privileged way. Where the host does not allow it, call serves.
func (b *bus) look(ctx context.Context, do func(context.Context, *connection) error) error {
	if public := b.public.Load(); public != nil {
		err := public.call(ctx, do)
		if err == nil || ctx.Err() != nil || (isReply(err) && !isReply(err, "org.freedesktop.DBus.Error.AccessDenied")) {
			return err
		}
		b.public.Store(nil)
		public.close()
	}
	return b.call(ctx, do)
}

// call runs do, which must be safe to repeat: it runs again on a new connection
// if the old one turns out to be lost.
func (b *bus) call(ctx context.Context, do func(context.Context, *connection) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		c, err := b.connect(ctx)
		if err != nil {
			return fmt.Errorf("connect to systemd on %s: %w", b.host.Name(), err)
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

func (b *bus) connect(ctx context.Context) (*connection, error) {
	if err := b.dialing.take(ctx); err != nil {
		return nil, err
	}
	defer b.dialing.release()
	if c := b.current.Load(); c != nil && c.Connected() {
		return c, nil
	}
	c, err := b.dial(ctx)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	b.current.Store(c)
	return c, nil
}

func (b *bus) dial(ctx context.Context) (*connection, error) {
	stream, uid, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	// The handshake takes no context, so closing is the way to end it.
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	raw, err := dbus.NewConn(framed(stream))
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	if err := raw.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(uid))}); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	if err := greet(ctx, raw); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	conn, err := sd.NewConnection(func() (*dbus.Conn, error) { return raw, nil })
	return &connection{Conn: conn, manager: raw.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1")}, err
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
	if err := b.reloading.take(ctx); err != nil {
		return err
	}
	defer b.reloading.release()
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
