package member

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Access builds the way to the member as it runs with the given settings. A
// certificate that cannot be read is left out, and the handshake then says so.
func (m *Instance) Access(ctx context.Context, s flags.Settings) probe.Access {
	login := m.Spec.Login
	files := readCertificates(ctx, m.Machine, s, login.CertFile, login.KeyFile)
	pair := func(cert, key string) pki.Pair { return pki.Pair{Cert: files[s.Text(cert)], Key: files[s.Text(key)]} }
	server, peer := pair("cert_file", "key_file"), pair("peer_cert_file", "peer_key_file")
	clientCA := files[cmp.Or(s.Text("trusted_ca_file"), s.Text("ca_file"))]
	peerCA := files[cmp.Or(s.Text("peer_trusted_ca_file"), s.Text("peer_ca_file"))]
	a := probe.Access{
		Proxy: spec.IsProxy(s), PeerCert: peer.Cert, PeerCAs: peerCA, Cert: server.Cert, CAs: clientCA,
		Client: etcd.Endpoint{
			URL: ownURL(m.Current.DataDir, s.URLs("listen_client_urls")), Dial: m.Machine.Dial,
			Username: login.Username, Password: login.Password, Fallbacks: login.Fallbacks,
			TLS: probe.TLSConfig(clientCA, server.Cert,
				pki.Pair{Cert: files[login.CertFile], Key: files[login.KeyFile]}, pair("client_cert_file", "client_key_file"), server, peer),
		},
		Peer: etcd.Endpoint{
			URL: ownURL(m.Current.DataDir, s.URLs("listen_peer_urls")), Dial: m.Machine.Dial,
			TLS: probe.TLSConfig(peerCA, peer.Cert, pair("peer_client_cert_file", "peer_client_key_file"), peer),
		},
	}
	if !bridged(m.Spec.Container) && !bridged(m.State.Container) {
		a.Peer.URL = acceptedURL(a.Peer.URL, s, pki.NamesOf(files[cmp.Or(s.Text("peer_client_cert_file"), s.Text("peer_cert_file"))]))
	}
	m.reachContainer(&a, s)
	if strings.HasPrefix(a.Peer.URL, "https:") && !a.Isolated {
		a.Peer.ClientPort = new(a.Client)
	}
	for _, p := range []pki.Pair{server, peer} {
		if chain := pki.ParseChain(p.Cert); len(chain) > 0 && (a.Expiry.IsZero() || chain[0].NotAfter.Before(a.Expiry)) {
			a.Expiry = chain[0].NotAfter
		}
	}
	return a
}

// MetricsAt returns where a running member serves /metrics, given the way to its client port.
func (m *Instance) MetricsAt(client etcd.Endpoint) etcd.Endpoint {
	// With this setting the client port speaks only gRPC.
	if urls := m.CurrentSettings.List("listen_client_http_urls"); len(urls) > 0 {
		client.URL = ownURL(m.Current.DataDir, urls)
	}
	return client
}

func readCertificates(ctx context.Context, h host.Host, s flags.Settings, paths ...string) map[string][]byte {
	for _, p := range s.Paths() {
		if strings.HasSuffix(p.Setting, "_file") {
			paths = append(paths, p.Path)
		}
	}
	slices.Sort(paths)
	paths = slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
	contents, _ := parallel.TryMap(paths, func(path string) ([]byte, error) { return h.ReadFile(ctx, path) })
	files := map[string][]byte{}
	for i, path := range paths {
		files[path] = contents[i]
	}
	return files
}

// ownURL picks the listener that the member's host can connect to.
func ownURL(dataDir string, listen []string) string {
	// A Unix socket's path may be relative to a directory that only etcd is in.
	at := max(0, slices.IndexFunc(listen, func(u string) bool { return strings.HasPrefix(u, "http") }))
	u, err := url.Parse(listen[at])
	if err != nil {
		return listen[at]
	}
	if strings.HasPrefix(u.Scheme, "unix") && u.Host != "" {
		return u.Scheme + "://" + dataDir + "/" + u.Host
	}
	if ip, err := netip.ParseAddr(u.Hostname()); u.Port() != "" && (u.Hostname() == "" || (err == nil && ip.IsUnspecified())) {
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	}
	return u.String()
}

// acceptedURL replaces 127.0.0.1 by the advertised host, where a peer port listens on all addresses and would turn
// away a connection from that one. names are those in the certificate that etcdform presents.
func acceptedURL(own string, s flags.Settings, names []string) string {
	u, err := url.Parse(own)
	if err != nil || u.Scheme != "https" || u.Hostname() != "127.0.0.1" || slices.Contains(s.URLs("listen_peer_urls"), own) || SkipsSourceCheck(s) {
		return own
	}
	advertised, err := url.Parse(s.URLs("initial_advertise_peer_urls")[0])
	if err != nil || len(names) == 0 || slices.Contains(names, "127.0.0.1") || slices.Contains(names, "localhost") {
		return own
	}
	u.Host = net.JoinHostPort(advertised.Hostname(), u.Port())
	return u.String()
}

// SkipsSourceCheck reports whether a peer port takes a certificate from any address.
func SkipsSourceCheck(s flags.Settings) bool {
	return s.Bool("peer_skip_client_san_verification") || s.Bool("experimental_peer_skip_client_san_verification")
}

// bridged reports whether a container has a network of its own.
func bridged(c providers.Container) bool { return c.NetworkMode != "" && c.NetworkMode != "host" }

// reachContainer redirects connections to the member's own listeners, which on a
// bridge are not the host's addresses. It asks at each connection, since the container's
// address changes from start to start.
func (m *Instance) reachContainer(a *probe.Access, settings flags.Settings) {
	isolation := m.CurrentProperties().Isolation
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
	if !slices.ContainsFunc(settings.URLs("listen_peer_urls"), func(u string) bool { return !spec.IsLoopback(u) }) {
		a.Peer, a.Isolated = a.Client, true
	}
}

// checkReachable refuses a member that could serve nobody outside its container.
func checkReachable(c providers.Container, settings flags.Settings) error {
	urls := settings.URLs("listen_client_urls")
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
