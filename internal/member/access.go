package member

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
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
)

// Access is the way to a member's two ports, from its own host.
type Access struct {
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
	pair := func(cert, key string) keyPair { return keyPair{files[s.Text(cert)], files[s.Text(key)]} }
	server, peer := pair("cert_file", "key_file"), pair("peer_cert_file", "peer_key_file")
	clientCA, peerCA := files[cmp.Or(s.Text("trusted_ca_file"), s.Text("ca_file"))], files[cmp.Or(s.Text("peer_trusted_ca_file"), s.Text("peer_ca_file"))]
	a := Access{
		Proxy: IsProxy(s),
		Client: etcd.Endpoint{
			URL: m.ownURL(URLs(s, "listen_client_urls")), Dial: m.Machine.Dial, Username: m.Login.Username, Password: m.Login.Password,
			TLS: probeTLS(clientCA, server.cert,
				keyPair{files[m.Login.CertFile], files[m.Login.KeyFile]}, pair("client_cert_file", "client_key_file"), server, peer),
		},
		Peer: etcd.Endpoint{
			URL: m.ownURL(URLs(s, "listen_peer_urls")), Dial: m.Machine.Dial,
			TLS: probeTLS(peerCA, peer.cert, pair("peer_client_cert_file", "peer_client_key_file"), peer),
		},
	}
	m.reachContainer(&a)
	for _, p := range []keyPair{server, peer} {
		if leaf := parseLeaf(p.cert); leaf != nil && (a.Expiry.IsZero() || leaf.NotAfter.Before(a.Expiry)) {
			a.Expiry = leaf.NotAfter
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

type keyPair struct{ cert, key []byte }

func parseLeaf(text []byte) *x509.Certificate {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			return leaf
		}
	}
	return nil
}

// probeTLS trusts the member's own certificate and whatever its CA signed. Names
// are not compared: a member is dialled at the address that it listens on, which
// its certificate need not carry. With auto_tls there is nothing to verify.
func probeTLS(ca, own []byte, candidates ...keyPair) *tls.Config {
	roots, pinned := x509.NewCertPool(), parseLeaf(own)
	hasRoots := roots.AppendCertsFromPEM(ca)
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		switch {
		case !hasRoots && pinned == nil, pinned != nil && bytes.Equal(pinned.Raw, chain[0].Raw):
			return nil
		case !hasRoots:
			return errors.New("x509: the certificate is not this member's, and no CA is set to verify it")
		}
		return verify(chain, roots, x509.ExtKeyUsageServerAuth)
	}
	for _, p := range candidates {
		pair, err := tls.X509KeyPair(p.cert, p.key)
		if err != nil {
			continue
		}
		var chain []*x509.Certificate
		for _, der := range pair.Certificate {
			if cert, err := x509.ParseCertificate(der); err == nil {
				chain = append(chain, cert)
			}
		}
		if hasRoots && verify(chain, roots, x509.ExtKeyUsageClientAuth) == nil {
			config.Certificates = []tls.Certificate{pair}
			break
		}
	}
	return config
}

func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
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
