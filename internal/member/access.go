package member

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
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
		Proxy: spec.IsProxy(s), PeerCert: peer.Cert, PeerCAs: peerCA,
		Client: etcd.Endpoint{
			URL: ownURL(m.Current.DataDir, spec.URLs(s, "listen_client_urls")), Dial: m.Machine.Dial,
			Username: login.Username, Password: login.Password, Fallbacks: login.Fallbacks,
			TLS: probe.TLSConfig(clientCA, server.Cert,
				pki.Pair{Cert: files[login.CertFile], Key: files[login.KeyFile]}, pair("client_cert_file", "client_key_file"), server, peer),
		},
		Peer: etcd.Endpoint{
			URL: ownURL(m.Current.DataDir, spec.URLs(s, "listen_peer_urls")), Dial: m.Machine.Dial,
			TLS: probe.TLSConfig(peerCA, peer.Cert, pair("peer_client_cert_file", "peer_client_key_file"), peer),
		},
	}
	m.reachContainer(&a, s)
	for _, p := range []pki.Pair{server, peer} {
		if chain := pki.ParseChain(p.Cert); len(chain) > 0 && (a.Expiry.IsZero() || chain[0].NotAfter.Before(a.Expiry)) {
			a.Expiry = chain[0].NotAfter
		}
	}
	return a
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
