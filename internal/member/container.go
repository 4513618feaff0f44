package member

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
)

// bridged reports whether a container has a network of its own.
func bridged(c providers.Container) bool { return c.NetworkMode != "" && c.NetworkMode != "host" }

// reachContainer redirects connections to the member's own listeners, which on a
// bridge are not the host's addresses. It asks at each dial, since the container's
// address changes from start to start.
func (m *Instance) reachContainer(a *probe.Access, settings flags.Settings) {
	if m.Choice.Manager != providers.Docker || (!bridged(m.Spec.Container) && !bridged(m.State.Container)) {
		return
	}
	var own []string
	for _, raw := range []string{a.Client.URL, a.Peer.URL} {
		if u, err := url.Parse(raw); err == nil {
			own = append(own, u.Host)
		}
	}
	names := []string{m.Spec.Unit(), m.Current.Unit}
	dial := func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		if network == "tcp" && slices.Contains(own, address) {
			if address, err = m.Machine.Containers.Address(ctx, address, names...); err != nil {
				return nil, err
			}
		}
		return m.Machine.Dial(ctx, network, address)
	}
	a.Client.Dial, a.Peer.Dial = dial, dial
	if !slices.ContainsFunc(spec.URLs(settings, "listen_peer_urls"), func(u string) bool { return !spec.IsLoopback(u) }) {
		a.Peer, a.Isolated = a.Client, true
	}
}

// checkReachable refuses a member that could serve nobody outside its container.
func (m *Instance) checkReachable(settings flags.Settings) error {
	urls := spec.URLs(settings, "listen_client_urls")
	reachable := func(u string) bool { return strings.HasPrefix(u, "unix") }
	if !bridged(m.Spec.Container) || slices.ContainsFunc(urls, reachable) || slices.ContainsFunc(spec.Listeners(settings), func(l spec.Listener) bool {
		return l.Setting == "listen_client_urls" && !l.IP.IsLoopback()
	}) {
		return nil
	}
	return change.Refuse(`with network_mode %q nothing outside the container reaches %s: have listen_client_urls listen on 0.0.0.0`,
		m.Spec.Container.NetworkMode, strings.Join(urls, ", "))
}

// hostListeners are the addresses of the host that a member takes.
func hostListeners(c providers.Container, settings flags.Settings) (all []spec.Listener) {
	if !bridged(c) {
		return spec.Listeners(settings)
	}
	for _, b := range docker.Bindings(c.Ports) {
		ip, err := netip.ParseAddr(b.HostIP)
		if err != nil {
			ip = netip.IPv4Unspecified()
		}
		if b.HostPort != 0 {
			all = append(all, spec.Listener{Setting: "port", IP: ip.Unmap(), Port: b.HostPort})
		}
	}
	return all
}

// inContainer makes a path absolute as the container's process would.
func (m *Instance) inContainer(p string) string {
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join(m.State.WorkDir, p)
}

// onHost finds what an adopted container has at a path. What no mount holds would
// be lost with the container.
func (m *Instance) onHost(what, p string) (string, error) {
	p = m.inContainer(p)
	if _, source := providers.Behind(m.State.Mounts, p); source != "" {
		return source, nil
	}
	remedy := "stop it, and with `docker cp` copy out whatever no mount holds of its configuration, data and log. " +
		"Then run the container again with each copy mounted at its old path, and apply"
	if what == "data" {
		// With the dot, docker copies the contents even if DIR exists.
		remedy = fmt.Sprintf("stop it, copy the data out with `docker cp %s:%s/. DIR`, remove the container, and set host_data_path to DIR", m.Current.Unit, p)
	}
	return "", change.Refuse("the container %s was set up by another tool, and has its %s in %s, which would be lost with the container: %s. Or choose another container_name",
		m.Current.Unit, what, p, remedy)
}

// adoptContainer is adopt's part for a container, whose paths are not the host's.
func (m *Instance) adoptContainer(ctx context.Context, data, wal string) (err error) {
	s := &m.Current
	s.Container = m.State.Container
	s.Container.DataDir = m.inContainer(data)
	// The log comes first, since the remedy for the data alone would lose it.
	if wal != "" {
		if s.WALDir, err = m.onHost("log", wal); err != nil {
			return err
		}
	}
	if s.DataDir, err = m.onHost("data", data); err != nil {
		return err
	}
	s.Paths = slices.DeleteFunc(s.Paths, func(p providers.Path) bool {
		_, source := providers.Behind(m.State.Mounts, p.Path)
		return source != p.Path
	})
	found, _, err := m.Machine.Installer(providers.Docker).Find(ctx, providers.Installation{Current: s.Image, Program: s.Program})
	s.Version = found.Version
	return err
}

// omittedNetwork returns the lines that keep an adopted container reachable.
func (m *Instance) omittedNetwork() (lines []string) {
	has := m.Current.Container
	if !bridged(has) || m.Spec.Container.NetworkMode == "host" {
		return nil
	}
	if m.Spec.Container.NetworkMode == "" {
		lines = append(lines, fmt.Sprintf("network_mode = %q", has.NetworkMode))
	}
	if len(has.Ports) > 0 && len(m.Spec.Container.Ports) == 0 {
		lines = append(lines, "port = "+hclList(has.Ports))
	}
	return lines
}
