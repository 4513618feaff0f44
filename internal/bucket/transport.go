package bucket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// stallTimeout ends a connection on which nothing moves in either direction.
const stallTimeout = 30 * time.Second

// newTransport trusts the system's CAs if roots is nil.
func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		// An object must arrive as it was stored.
		DisableCompression:  true,
		MaxIdleConnsPerHost: 8,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		},
	}
}

// A stallWatch ends the requests of a context when a request fails, and no request has been answered for two stall timeouts.
// The client would otherwise make all its tries, each until the timeout.
type stallWatch struct {
	cancel context.CancelCauseFunc
	// answered is in Unix nanoseconds.
	answered atomic.Int64
}

type stallWatchKey struct{}

var errStalled = fmt.Errorf("no answer in %s", 2*stallTimeout)

func watchStalls(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	w := new(stallWatch)
	w.answered.Store(time.Now().UnixNano())
	ctx, w.cancel = context.WithCancelCause(ctx)
	return context.WithValue(ctx, stallWatchKey{}, w), w.cancel
}

// watchedTransport reports to the stallWatch of a request, if that has one.
type watchedTransport struct{ *http.Transport }

func (t watchedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.Transport.RoundTrip(r)
	switch w, watched := r.Context().Value(stallWatchKey{}).(*stallWatch); {
	case !watched:
	case err == nil:
		w.answered.Store(time.Now().UnixNano())
	case time.Since(time.Unix(0, w.answered.Load())) >= 2*stallTimeout:
		w.cancel(errStalled)
	}
	return response, err
}

// watchedConn moves both deadlines at each call, since the read of an answer waits throughout an upload.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // fails only on a closed connection, as the read then does
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout)) // as in Read
	return c.Conn.Write(p)
}
