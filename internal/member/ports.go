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
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// CheckPorts refuses a service whose ports another program holds.
func (m *Instance) CheckPorts(ctx context.Context, s providers.Service) error {
	wanted := hostListeners(s.Container, SettingsOf(s))
	if m.State.Running || m.State.Starting {
		own := hostListeners(m.State.Container, m.CurrentSettings)
		wanted = slices.DeleteFunc(wanted, func(l spec.Listener) bool { return slices.ContainsFunc(own, l.Overlaps) })
	}
	if len(wanted) == 0 {
		return nil
	}
	held, err := m.heldPort(ctx, wanted)
	if err != nil || held == nil {
		return err
	}
	// A member that its manager keeps restarting holds its ports now and then.
	if now, err := m.manager.Observe(ctx, m.Current); err != nil || now.Instance != m.State.Instance || now.Running != m.State.Running {
		return err
	}
	others, err := Describe(ctx, m.Machine)
	if err != nil {
		return err
	}
	for _, other := range others {
		if s := other.Service; !other.Removed && s.Name != m.Spec.Name && slices.ContainsFunc(hostListeners(s.Container, SettingsOf(s)), held.Overlaps) {
			return change.Refuse("port %d (%s in %s) is in use by member %s on %s: choose another port, or first move or remove that member in an apply of its own (a service takes action = \"delete\")",
				held.Port, held, held.Setting, s.Name, m.Machine.Name())
		}
	}
	return change.Refuse("port %d (%s in %s) is in use by another program on %s: stop that program, or choose another port",
		held.Port, held, held.Setting, m.Machine.Name())
}

func (m *Instance) heldPort(ctx context.Context, wanted []spec.Listener) (*spec.Listener, error) {
	var bound []spec.Listener
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, err := m.Machine.ReadFile(ctx, table)
		if host.UnlessAbsent(err) != nil {
			return nil, fmt.Errorf("list the ports in use: %w", err)
		}
		bound = append(bound, parseSockets(string(text))...)
	}
	for _, l := range wanted {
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
