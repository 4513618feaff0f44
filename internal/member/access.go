package member

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
)

// Access builds the way to the member as it runs with the given settings. A
// certificate that cannot be read is left out, and the handshake then says so.
func (m *Instance) Access(ctx context.Context, s flags.Settings) probe.Access {
	files := m.readCertificates(ctx, s)
	pair := func(cert, key string) pki.Pair { return pki.Pair{Cert: files[s.Text(cert)], Key: files[s.Text(key)]} }
	server, peer := pair("cert_file", "key_file"), pair("peer_cert_file", "peer_key_file")
	clientCA, peerCA := files[cmp.Or(s.Text("trusted_ca_file"), s.Text("ca_file"))], files[cmp.Or(s.Text("peer_trusted_ca_file"), s.Text("peer_ca_file"))]
	a := probe.Access{
		Proxy: spec.IsProxy(s),
		Client: etcd.Endpoint{
			URL: m.ownURL(spec.URLs(s, "listen_client_urls")), Dial: m.Machine.Dial, Username: m.Spec.Login.Username, Password: m.Spec.Login.Password, Fallbacks: m.Spec.Login.Fallbacks,
			TLS: probe.TLSConfig(clientCA, server.Cert,
				pki.Pair{Cert: files[m.Spec.Login.CertFile], Key: files[m.Spec.Login.KeyFile]}, pair("client_cert_file", "client_key_file"), server, peer),
		},
		Peer: etcd.Endpoint{
			URL: m.ownURL(spec.URLs(s, "listen_peer_urls")), Dial: m.Machine.Dial,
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

func (m *Instance) readCertificates(ctx context.Context, s flags.Settings) map[string][]byte {
	paths := []string{m.Spec.Login.CertFile, m.Spec.Login.KeyFile}
	for _, p := range s.Paths() {
		if strings.HasSuffix(p.Setting, "_file") {
			paths = append(paths, p.Path)
		}
	}
	slices.Sort(paths)
	files := map[string][]byte{}
	var mu sync.Mutex
	var reads sync.WaitGroup
	for _, path := range slices.Compact(paths) {
		if path != "" {
			reads.Go(func() {
				content, _ := m.Machine.ReadFile(ctx, path)
				mu.Lock()
				defer mu.Unlock()
				files[path] = content
			})
		}
	}
	reads.Wait()
	return files
}

// ownURL picks the listener that the member's host can dial.
func (m *Instance) ownURL(listen []string) string {
	// A Unix socket's path may be relative to a directory that only etcd is in.
	at := max(0, slices.IndexFunc(listen, func(u string) bool { return strings.HasPrefix(u, "http") }))
	u, err := url.Parse(listen[at])
	if err != nil {
		return listen[at]
	}
	if strings.HasPrefix(u.Scheme, "unix") && u.Host != "" {
		return u.Scheme + "://" + m.Current.DataDir + "/" + u.Host
	}
	if ip, err := netip.ParseAddr(u.Hostname()); u.Port() != "" && (u.Hostname() == "" || (err == nil && ip.IsUnspecified())) {
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	}
	return u.String()
}
