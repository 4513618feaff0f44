package etcd

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// slowWriter lets the server hang up before the client's next write.
type slowWriter struct{ net.Conn }

func (c slowWriter) Write(data []byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return c.Conn.Write(data)
}

func TestARejectedCertificateIsNotABrokenPipe(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.EnableHTTP2, server.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	c, err := Open(Endpoint{
		URL: server.URL,
		TLS: server.Client().Transport.(*http.Transport).TLSClientConfig,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return slowWriter{conn}, err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.Serves(t.Context()); !Rejected(err) {
		t.Errorf("got %v", err)
	}
}
