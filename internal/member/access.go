package member

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/pki"
)

// Access is the way to a member's two ports, from its own host.
type Access struct {
	// Secluded is true of a container whose peer port is on its own loopback, so that it
	// has no peers. Peer is then the client port, which also tells the versions.
	Secluded     bool
	Client, Peer etcd.Endpoint
	// Expiry is when the first of the member's certificates ends; zero without.
	Expiry time.Time
	// Proxy is true for a v2 proxy, which has no peer port and no v3 API.
	Proxy bool
}

// Access builds the way to the member as it runs with the given settings. A
// certificate that cannot be read is left out, and the handshake then says so.
func (m *Member) Access(ctx context.Context, s flags.Settings) Access {
	files := m.readCertificates(ctx, s)
	pair := func(cert, key string) pki.Pair { return pki.Pair{Cert: files[s.Text(cert)], Key: files[s.Text(key)]} }
	server, peer := pair("cert_file", "key_file"), pair("peer_cert_file", "peer_key_file")
	clientCA, peerCA := files[cmp.Or(s.Text("trusted_ca_file"), s.Text("ca_file"))], files[cmp.Or(s.Text("peer_trusted_ca_file"), s.Text("peer_ca_file"))]
	a := Access{
		Proxy: IsProxy(s),
		Client: etcd.Endpoint{
			URL: m.ownURL(URLs(s, "listen_client_urls")), Dial: m.Machine.Dial, Username: m.Login.Username, Password: m.Login.Password, Fallbacks: m.Login.Fallbacks,
			TLS: ProbeTLS(clientCA, server.Cert,
				pki.Pair{Cert: files[m.Login.CertFile], Key: files[m.Login.KeyFile]}, pair("client_cert_file", "client_key_file"), server, peer),
		},
		Peer: etcd.Endpoint{
			URL: m.ownURL(URLs(s, "listen_peer_urls")), Dial: m.Machine.Dial,
			TLS: ProbeTLS(peerCA, peer.Cert, pair("peer_client_cert_file", "peer_client_key_file"), peer),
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

func (m *Member) readCertificates(ctx context.Context, s flags.Settings) map[string][]byte {
	paths := []string{m.Login.CertFile, m.Login.KeyFile}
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
func (m *Member) ownURL(listen []string) string {
	// A Unix socket's path may be relative to a directory that only etcd is in.
	at := max(0, slices.IndexFunc(listen, func(u string) bool { return strings.HasPrefix(u, "http") }))
	u, err := url.Parse(listen[at])
	if err != nil {
		return listen[at]
	}
	if strings.HasPrefix(u.Scheme, "unix") && u.Host != "" {
		return u.Scheme + "://" + m.Has.DataDir + "/" + u.Host
	}
	if ip, err := netip.ParseAddr(u.Hostname()); u.Port() != "" && (u.Hostname() == "" || (err == nil && ip.IsUnspecified())) {
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	}
	return u.String()
}

// ProbeTLS trusts a member's own certificate and whatever its CA signed, and
// presents the first of the candidates that the CA would accept. Names are not
// compared: a member is dialled at the address that it listens on, which its
// certificate need not carry. With auto_tls there is nothing to verify.
func ProbeTLS(ca, own []byte, candidates ...pki.Pair) *tls.Config {
	pinned := pki.ParseChain(own)
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		switch {
		case len(ca) == 0 && len(pinned) == 0, len(pinned) > 0 && pinned[0].Equal(chain[0]):
			return nil
		case len(ca) == 0:
			return errors.New("x509: the certificate is not this member's, and no CA is set to verify it")
		}
		return pki.Verify(chain, ca, x509.ExtKeyUsageServerAuth)
	}
	for _, p := range candidates {
		if pair, err := tls.X509KeyPair(p.Cert, p.Key); err == nil && pki.Verify(pki.ParseChain(p.Cert), ca, x509.ExtKeyUsageClientAuth) == nil {
			config.Certificates = []tls.Certificate{pair}
			break
		}
	}
	return config
}

// at returns the same way to another member's URL.
func at(e etcd.Endpoint, url string) etcd.Endpoint {
	e.URL = url
	return e
}

// IsLoopback reports whether a URL means a different machine on every host.
func IsLoopback(raw string) bool {
	u, err := url.Parse(raw)
	if err != nil || strings.HasPrefix(u.Scheme, "unix") {
		return true
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || (err == nil && (ip.IsLoopback() || ip.IsUnspecified()))
}
