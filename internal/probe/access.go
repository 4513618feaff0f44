package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/pki"
)

// Access is the way to a member's two ports, from its own host.
type Access struct {
	// Isolated is true of a container whose peer port is on its own loopback, so that it
	// has no peers. Peer is then the client port, which also tells the versions.
	Isolated     bool
	Client, Peer etcd.Endpoint
	// Expiry is when the first of the member's certificates ends; zero without.
	Expiry time.Time
	// PeerCert and PeerCAs are the peer certificate and the CAs that peers must have, in PEM.
	PeerCert, PeerCAs []byte
	// Cert and CAs are the same for the client port.
	Cert, CAs []byte
	// Proxy is true for a v2 proxy, which has no peer port and no v3 API.
	Proxy bool
}

// TLSConfig trusts a member's own certificate and whatever its CA signed, and
// presents the first of the candidates that the CA would accept. Names are not
// compared: a member is connected to at the address that it listens on, which its
// certificate need not carry. With auto_tls there is nothing to verify.
func TLSConfig(ca, own []byte, candidates ...pki.Pair) *tls.Config {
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

// withURL returns the same way to another member's URL.
func withURL(e etcd.Endpoint, url string) etcd.Endpoint {
	e.URL, e.ClientPort = url, nil
	return e
}

// ReachPeer connects to another member's peer URL as this member does: from its host, with its certificate, and
// comparing the name.
func (a Access) ReachPeer(ctx context.Context, peerURL string) error {
	e := withURL(a.Peer, peerURL)
	_, _, config, err := e.Target()
	if err != nil {
		return err
	}
	if config != nil && len(a.PeerCAs) > 0 {
		verify := config.VerifyConnection
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return errors.Join(verify(state), state.PeerCertificates[0].VerifyHostname(config.ServerName))
		}
		e.TLS = config
	}
	_, err = e.PeerVersions(ctx)
	return err
}

// CredentialsHint says which attributes would let etcdform in.
func CredentialsHint(err error) string {
	if etcd.Rejected(err) {
		return "set etcdctl_client_cert_file and etcdctl_client_key_file to a certificate that the member trusts"
	}
	return "set username and password, or etcdctl_client_cert_file and etcdctl_client_key_file, to credentials that etcd accepts"
}
