package member

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// bridged reports whether a container has a network of its own.
func bridged(c providers.Container) bool { return c.NetworkMode != "" && c.NetworkMode != "host" }

// reachContainer redirects connections to the member's own listeners, which on a
// bridge are not the host's addresses. It asks at each connection, since the container's
// address changes from start to start.
func (m *Instance) reachContainer(a *probe.Access, settings flags.Settings) {
	isolation := m.Manager.Properties().Isolation
	if isolation == nil || (!bridged(m.Spec.Container) && !bridged(m.State.Container)) {
		return
	}
	var own []string
	for _, raw := range []string{a.Client.URL, a.Peer.URL} {
		if u, err := url.Parse(raw); err == nil {
			own = append(own, u.Host)
		}
	}
	names := []string{m.Spec.Unit(), m.Current.Unit}
	connect := func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		if network == "tcp" && slices.Contains(own, address) {
			if address, err = isolation.Address(ctx, address, names...); err != nil {
				return nil, err
			}
		}
		return m.Machine.Dial(ctx, network, address)
	}
	a.Client.Dial, a.Peer.Dial = connect, connect
	if !slices.ContainsFunc(spec.URLs(settings, "listen_peer_urls"), func(u string) bool { return !spec.IsLoopback(u) }) {
		a.Peer, a.Isolated = a.Client, true
	}
}

// checkReachable refuses a member that could serve nobody outside its container.
func checkReachable(c providers.Container, settings flags.Settings) error {
	urls := spec.URLs(settings, "listen_client_urls")
	socket := func(u string) bool { return strings.HasPrefix(u, "unix") }
	open := func(l spec.Listener) bool { return l.Setting == "listen_client_urls" && !l.IP.IsLoopback() }
	if !bridged(c) || slices.ContainsFunc(urls, socket) || slices.ContainsFunc(spec.Listeners(settings), open) {
		return nil
	}
	return change.Refuse(`with network_mode %q nothing outside the container reaches %s: have listen_client_urls listen on 0.0.0.0`,
		c.NetworkMode, strings.Join(urls, ", "))
}

// adoptContainer is adopt's part for a container, whose paths are not the host's.
func (m *Instance) adoptContainer(ctx context.Context, isolation providers.Isolation, data, wal string) (err error) {
	s := &m.Current
	s.Container = m.State.Container
	s.Container.DataDir = m.State.Abs(data)
	// The log comes first, since the remedy for the data alone would lose it.
	if wal != "" {
		if s.WALDir, err = isolation.HostPath(s.Unit, m.State, "log", wal); err != nil {
			return err
		}
	}
	if s.DataDir, err = isolation.HostPath(s.Unit, m.State, "data", data); err != nil {
		return err
	}
	s.Paths = slices.DeleteFunc(s.Paths, func(p providers.Path) bool {
		_, source := providers.Behind(m.State.Mounts, p.Path)
		return source != p.Path
	})
	found, _, err := m.Installer.Find(ctx, providers.Installation{Current: s.Image, Program: s.Program})
	s.Version = found.Version
	return err
}

// omittedNetwork returns the lines that keep an adopted container reachable.
func omittedNetwork(current, desired providers.Container) (lines []string) {
	if !bridged(current) || desired.NetworkMode == "host" {
		return nil
	}
	if desired.NetworkMode == "" {
		lines = append(lines, fmt.Sprintf("network_mode = %q", current.NetworkMode))
	}
	if len(current.Ports) > 0 && len(desired.Ports) == 0 {
		lines = append(lines, "port = "+hclList(current.Ports))
	}
	return lines
}
