package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

// Handler serves the page, /metrics and /healthz. No request changes anything, or reaches a host.
func (b *Board) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{b}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", b.serveHealth)
	mux.HandleFunc("GET /{$}", b.servePage)
	return mux
}

// longestCheck allows for the hashes of large databases.
const longestCheck = 20 * time.Minute

// serveHealth reports on the watch, not on the clusters: a supervisor must not restart the watch because a cluster is down.
func (b *Board) serveHealth(w http.ResponseWriter, _ *http.Request) {
	s := b.Read()
	if since := time.Since(s.Checked); since > s.Interval+longestCheck {
		http.Error(w, fmt.Sprintf("no check has ended for %s", since.Round(time.Second)), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Serve answers on a listener until ctx ends, and closes it.
func (b *Board) Serve(ctx context.Context, listener net.Listener) error {
	const connections = 64
	server := &http.Server{Handler: b.Handler(), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, connections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
