package member

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// CheckPorts refuses a service whose ports another program holds.
func (m *Instance) CheckPorts(ctx context.Context, s providers.Service) error {
	desired := hostListeners(m.Manager, s.Container, SettingsOf(s))
	if m.State.Running || m.State.Starting {
		own := hostListeners(m.Manager, m.State.Container, m.CurrentSettings)
		desired = slices.DeleteFunc(desired, func(l spec.Listener) bool { return slices.ContainsFunc(own, l.Overlaps) })
	}
	if len(desired) == 0 {
		return nil
	}
	held, err := m.heldPort(ctx, desired)
	if err != nil || held == nil {
		return err
	}
	// A member that its manager keeps restarting holds its ports now and then.
	if now, err := m.Manager.Observe(ctx, m.Current); err != nil || now.Instance != m.State.Instance || now.Running != m.State.Running {
		return err
	}
	others, err := Describe(ctx, m.Machine)
	if err != nil {
		return err
	}
	for _, other := range others {
		s := other.Service
		taken := hostListeners(m.Machine.Manager(other.Manager), s.Container, SettingsOf(s))
		if !other.Removed && s.Name != m.Spec.Name && slices.ContainsFunc(taken, held.Overlaps) {
			return change.Refuse("port %d (%s in %s) is in use by member %s on %s: choose another port, "+
				"or first move or remove that member in an apply of its own (a service takes action = \"delete\")",
				held.Port, held, held.Setting, s.Name, m.Machine.Name())
		}
	}
	return change.Refuse("port %d (%s in %s) is in use by another program on %s: stop that program, or choose another port",
		held.Port, held, held.Setting, m.Machine.Name())
}

// hostListeners are the addresses of the host that a member takes. manager is nil if only a newer etcdform knows it.
func hostListeners(manager providers.ServiceManager, c providers.Container, settings flags.Settings) (all []spec.Listener) {
	if manager == nil || manager.Properties().Isolation == nil || !bridged(c) {
		return spec.Listeners(settings)
	}
	for _, address := range manager.Properties().Isolation.Published(c) {
		all = append(all, spec.Listener{Setting: "port", IP: address.Addr(), Port: int(address.Port())})
	}
	return all
}

func (m *Instance) heldPort(ctx context.Context, desired []spec.Listener) (*spec.Listener, error) {
	var bound []spec.Listener
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, err := m.Machine.ReadFile(ctx, table)
		if host.UnlessAbsent(err) != nil {
			return nil, fmt.Errorf("list the ports in use: %w", err)
		}
		bound = append(bound, parseSockets(string(text))...)
	}
	for _, l := range desired {
		if slices.ContainsFunc(bound, l.Overlaps) {
			return &l, nil
		}
		if m.Facts.OS == "linux" {
			continue
		}
		if conn, err := m.Machine.Dial(ctx, "tcp", l.String()); err == nil {
			conn.Close()
			return &l, nil
		}
	}
	return nil, nil
}

// parseSockets reads the listening sockets from /proc/net/tcp or tcp6, where an
// address is 32-bit words in the byte order of a little-endian host.
func parseSockets(table string) (bound []spec.Listener) {
	const listening = "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != listening {
			continue
		}
		address, portText, _ := strings.Cut(fields[1], ":")
		raw, addressErr := hex.DecodeString(address)
		port, portErr := strconv.ParseUint(portText, 16, 16)
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word)
		}
		if ip, ok := netip.AddrFromSlice(raw); ok && addressErr == nil && portErr == nil {
			bound = append(bound, spec.Listener{IP: ip.Unmap(), Port: int(port)})
		}
	}
	return bound
}
