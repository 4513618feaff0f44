package member

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// etcd's own defaults.
const (
	defaultClientURL = "http://localhost:2379"
	defaultPeerURL   = "http://localhost:2380"
)

// URLs returns a URL setting, or etcd's default for it.
func URLs(s flags.Settings, name string) []string {
	if s.Has(name) {
		return s.List(name)
	}
	switch name {
	case "listen_client_urls", "advertise_client_urls":
		return []string{defaultClientURL}
	case "listen_peer_urls", "initial_advertise_peer_urls":
		return []string{defaultPeerURL}
	}
	return nil
}

// Listener is a TCP address that etcd binds.
type Listener struct {
	Setting string
	IP      netip.Addr
	Port    int
}

func (l Listener) String() string { return net.JoinHostPort(l.IP.String(), strconv.Itoa(l.Port)) }

// Overlaps reports whether the two cannot both be bound.
func (l Listener) Overlaps(other Listener) bool {
	return l.Port == other.Port && (l.IP == other.IP || l.IP.IsUnspecified() || other.IP.IsUnspecified())
}

// Listeners returns every TCP address that the settings bind.
func Listeners(s flags.Settings) (all []Listener) {
	for _, name := range []string{"listen_client_urls", "listen_peer_urls", "listen_metrics_urls", "listen_client_http_urls"} {
		if name == "listen_peer_urls" && IsProxy(s) {
			continue
		}
		for _, raw := range URLs(s, name) {
			u, err := url.Parse(raw)
			if err != nil || !strings.HasPrefix(u.Scheme, "http") {
				continue
			}
			port, _ := strconv.Atoi(u.Port())
			ip, err := netip.ParseAddr(u.Hostname())
			if u.Hostname() == "" {
				ip = netip.IPv4Unspecified()
			} else if err != nil {
				ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
			}
			all = append(all, Listener{Setting: name, IP: ip.Unmap(), Port: port})
		}
	}
	return all
}

// IsProxy reports whether the settings make a v2 proxy, which is no member and
// has no data.
func IsProxy(s flags.Settings) bool { return s.Has("proxy") && s.Text("proxy") != "off" }

// CheckPorts refuses a service whose ports another program holds.
func (m *Member) CheckPorts(ctx context.Context, s providers.Service) error {
	wanted := hostListeners(s.Container, SettingsOf(s))
	if m.State.Running || m.State.Starting {
		own := hostListeners(m.State.Container, m.Actual)
		wanted = slices.DeleteFunc(wanted, func(l Listener) bool { return slices.ContainsFunc(own, l.Overlaps) })
	}
	if len(wanted) == 0 {
		return nil
	}
	held, err := m.heldPort(ctx, wanted)
	if err != nil || held == nil {
		return err
	}
	// A member that its manager keeps restarting holds its ports now and then.
	if now, err := m.manager.Observe(ctx, m.Has); err != nil || now.Instance != m.State.Instance || now.Running != m.State.Running {
		return err
	}
	others, err := Describe(ctx, m.Machine)
	if err != nil {
		return err
	}
	for _, other := range others {
		if s := other.Service; !other.Removed && s.Name != m.Name && slices.ContainsFunc(hostListeners(s.Container, SettingsOf(s)), held.Overlaps) {
			return change.Refuse("port %d (%s in %s) is in use by member %s on %s: choose another port, or first move or remove that member in an apply of its own (a service takes action = \"delete\")",
				held.Port, held, held.Setting, s.Name, m.Machine.Name())
		}
	}
	return change.Refuse("port %d (%s in %s) is in use by another program on %s: stop that program, or choose another port",
		held.Port, held, held.Setting, m.Machine.Name())
}

func (m *Member) heldPort(ctx context.Context, wanted []Listener) (*Listener, error) {
	var bound []Listener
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
func parseSockets(table string) (bound []Listener) {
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
			bound = append(bound, Listener{IP: ip.Unmap(), Port: int(port)})
		}
	}
	return bound
}
