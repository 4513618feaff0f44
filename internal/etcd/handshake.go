package etcd

import (
	"context"
	"crypto/tls"
	"io"
)

// A Verdict is what a port makes of a client's certificate.
type Verdict int

// The verdicts.
const (
	// Silent ports were not reached, or did not answer in time.
	Silent Verdict = iota
	Accepted
	// Untrusted certificates fail the handshake.
	Untrusted
	// Dismissed certificates pass it, and then fail one of etcd's own checks: the CRL, or a peer's address.
	Dismissed
)

// Try presents a certificate on a new connection, whichever CAs the port asks for. It sends no secret, and so does not
// verify the server. A port without TLS accepts all.
func (e Endpoint) Try(ctx context.Context, cert tls.Certificate) Verdict {
	network, address, config, err := e.Target()
	if err != nil {
		return Silent
	} else if config == nil {
		return Accepted
	}
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	raw, err := e.Dial(ctx, network, address)
	if err != nil {
		return Silent
	}
	defer raw.Close()
	// A connection through SSH takes no deadline.
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := tls.Client(alertFirst{raw}, &tls.Config{
		InsecureSkipVerify: true, NextProtos: []string{"h2", "http/1.1"},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
	})
	// TLS 1.3 tells of a rejection only at the first read. A server that chose HTTP/2 speaks first.
	shaken := conn.Handshake()
	if err = shaken; err == nil && conn.ConnectionState().NegotiatedProtocol != "h2" {
		_, err = io.WriteString(conn, "GET /version HTTP/1.0\r\n\r\n")
	} else if err == nil {
		_, err = io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	}
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	switch {
	case err == nil:
		return Accepted
	case Rejected(err):
		return Untrusted
	case shaken != nil || ctx.Err() != nil:
		return Silent
	}
	return Dismissed
}
