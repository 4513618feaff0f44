// Package ssh is a machine reached over SSH. It needs only sshd, sh and the
// usual utilities there.
//
// A host has one connection. On it, one long-lived shell serves files and
// commands, so that a call costs one round trip and sudo starts once. Only large
// uploads, changes over D-Bus, Docker, and the streams that sshd will not forward
// have sessions of their own. If sshd runs out of sessions, more connections follow.
package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/etcdform/etcdform/internal/host"
)

// Config says how to reach a machine. What is left empty comes from
// the SSH configuration, or else is OpenSSH's default.
type Config struct {
	// Name is for Host.Name.
	Name          string
	Address, User string
	Port          int

	IdentityFile, KnownHostsFile string
	// Jump has the form of ProxyJump: [user@]host[:port], separated by commas.
	Jump string
	// Sudo is nil to use sudo unless the user is root.
	Sudo *bool
	// SudoPassword is given to sudo if it asks.
	SudoPassword string

	// Getenv reads HOME, USER, SHELL and SSH_AUTH_SOCK.
	Getenv host.Environment
	// Logger may be nil.
	Logger *slog.Logger
	// Limits are shared with other hosts. Nil gives this one its own.
	Limits *Limits
	// Cache is shared likewise.
	Cache *Cache
	// Refused, if set, is an earlier run's failure. Every call fails with it, and no login is tried.
	Refused error
	// Dial reaches the first hop. Nil uses this machine's network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// systemDir is /etc/ssh, except in tests.
	systemDir string
}

// Host implements host.Host.
type Host struct {
	name string
	// route is the jump hosts in order, and then the machine.
	route           []hop
	sudo            *sudo
	log             *slog.Logger
	connectFirstHop connectFunc
	proxies         proxies
	// viaMaster is true once only a control master has got in.
	viaMaster atomic.Bool
	// refused is true if sshd did not accept the latest login.
	refused atomic.Bool
	// refusedEarlier is Config.Refused.
	refusedEarlier error

	// life ends with Close.
	life context.Context
	end  context.CancelCauseFunc

	pool  pool
	shell lazy[*shell]
	facts atomic.Pointer[host.Facts]
	// near is true where a round trip is known to take less than nearTime, and distant where it is known to take more than distantTime.
	near, distant atomic.Bool
	// These are true once sshd has refused to forward a connection to a port, and to D-Bus.
	noForwarding, noBusForwarding atomic.Bool

	batcher batcher
	// users has the answers of id, by command line.
	users sync.Map

	limits *Limits
	// These keep one kind of work from taking all of the connection's sessions.
	uploads, dockerSessions *semaphore.Weighted
}

var _ host.Host = (*Host)(nil)

// New reads the SSH configuration, and connects to nothing.
func New(c Config) (*Host, error) {
	name := cmp.Or(c.Name, c.Address)
	c.Cache, c.systemDir = cmp.Or(c.Cache, new(Cache)), cmp.Or(c.systemDir, systemDir)
	route, err := routeTo(c, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", name, err.Error())
	}
	h := &Host{
		name: name, route: route, connectFirstHop: c.Dial, refusedEarlier: c.Refused, limits: cmp.Or(c.Limits, NewLimits()),
		log:     cmp.Or(c.Logger, slog.New(slog.DiscardHandler)),
		uploads: semaphore.NewWeighted(3), dockerSessions: semaphore.NewWeighted(4),
		batcher: batcher{open: map[string]*batch{}},
	}
	if c.Sudo == nil && h.target().user != "root" || c.Sudo != nil && *c.Sudo {
		h.sudo = &sudo{password: c.SudoPassword}
	}
	h.life, h.end = context.WithCancelCause(context.Background())
	return h, nil
}

func (h *Host) Name() string { return h.name }

// HostName is the address after the SSH configuration.
func (h *Host) HostName() string { return h.target().settings.publicName() }

// Unfollowed describes the settings of the SSH configuration that apply to the host, and that etcdform cannot follow.
func (h *Host) Unfollowed() (all []string) {
	for _, p := range h.route {
		all = append(all, p.settings.unfollowed...)
	}
	return slices.Compact(all)
}

// LoginFailure returns why the latest attempt to connect, log in and start the shell failed, or nil. It connects to nothing.
// final is true if another attempt cannot help, and may get the account locked or this machine banned.
func (h *Host) LoginFailure() (final bool, err error) {
	if h.sudo != nil && h.sudo.refusal.Load() != nil {
		return true, *h.sudo.refusal.Load()
	}
	if err := h.pool.connections[0].failure(); err != nil {
		return h.refused.Load(), err
	}
	return false, h.shell.failure()
}

// Close ends the connections and all that uses them. Later calls fail.
func (h *Host) Close() {
	h.end(h.failure(errors.New("the connection is closed")))
	h.proxies.close()
}

func (h *Host) target() hop { return h.route[len(h.route)-1] }

// A hostError is comparable, so that errors.Is knows the same cause in another attempt.
type hostError struct{ host, cause string }

func (e hostError) Error() string { return e.host + ": " + e.cause }

// failure names the host, and hides the cause from errors.Is: a missing key file
// or socket on the way must never pass for a path that the machine lacks.
func (h *Host) failure(err error) error {
	named := hostError{h.name, err.Error()}
	if isLasting(err) {
		return lasting{named}
	}
	return named
}
