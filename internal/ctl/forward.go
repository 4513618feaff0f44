package ctl

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/etcd"
)

const dialTimeout = 10 * time.Second

// A forwarder passes the connections of one socket on to one member.
type forwarder struct {
	endpoint etcd.Endpoint

	mu sync.Mutex
	// failure is the latest error. etcdctl sees only a closed connection.
	failure error
}

func (f *forwarder) serve(ctx context.Context, socket net.Listener) {
	for {
		client, err := socket.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if err := f.forward(ctx, client); err != nil && ctx.Err() == nil {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.failure = fmt.Errorf("%s: %w", f.endpoint.URL, err)
			}
		}()
	}
}

func (f *forwarder) lastFailure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

func (f *forwarder) forward(ctx context.Context, client net.Conn) error {
	member, err := dial(ctx, f.endpoint)
	if err != nil {
		return err
	}
	defer member.Close()
	go func() {
		_, _ = io.Copy(member, client)
		_ = member.Close()
	}()
	// Under TLS 1.3, a member's refusal of our certificate comes with the first read.
	if n, err := io.Copy(client, member); n == 0 && err != nil && strings.Contains(err.Error(), "tls: ") {
		return err
	}
	return nil
}

// dial returns a connection that is ready for HTTP/2.
func dial(ctx context.Context, e etcd.Endpoint) (net.Conn, error) {
	network, address, config, err := e.Target()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := e.Dial(ctx, network, address)
	if err != nil || config == nil {
		return conn, err
	}
	config.NextProtos = []string{"h2"}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}
