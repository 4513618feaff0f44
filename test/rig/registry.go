package rig

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// Registry is a read-only image registry, over plain HTTP, that hosts with Docker trust. For each version but V34 it has
//
//	ADDRESS/coreos/etcd:vX.Y.Z  laid out as the official image: no shell, no ENTRYPOINT, etcd as the CMD
//	ADDRESS/entry/etcd:vX.Y.Z   the same files, with etcd as the ENTRYPOINT
type Registry struct {
	Address string // host:port

	proxy    *httputil.ReverseProxy
	requests atomic.Int64
}

// Repo is the name of the official-style image, without a tag.
func (r *Registry) Repo() string { return r.Address + "/" + officialRepo }

// Requests counts all that the registry has been asked, so that a test can show that nothing was pulled.
func (r *Registry) Requests() int { return int(r.requests.Load()) }

func (r *Registry) handle(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	r.proxy.ServeHTTP(w, request)
}

// Registry returns the lab's open registry, on the operator's machine.
func (l *Lab) Registry() *Registry {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.registry == nil {
		l.registry = l.startRegistry(l.Listen, OperatorAddress+":5000", nil)
	}
	return l.registry
}

// PrivateRegistry starts another registry on the operator's machine, which demands that login.
func (l *Lab) PrivateRegistry(user, password string) *Registry {
	l.t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(l.t, err)
	return l.startRegistry(l.Listen, OperatorAddress+":0", fmt.Appendf(nil, "%s:%s\n", user, hash))
}

// Registry returns an open registry on the host's own loopback. It lasts until the host loses power; calling this
// again then brings it back at the same address.
func (h *Host) Registry() *Registry {
	h.lab.t.Helper()
	b, err := h.current()
	must(h.lab.t, err)
	h.lab.mu.Lock()
	defer h.lab.mu.Unlock()
	if b.registry == nil {
		b.registry = h.lab.startRegistry(h.Listen, "127.0.0.1:5000", nil)
	}
	return b.registry
}

func (l *Lab) startRegistry(listen func(network, address string) (net.Listener, error), address string, htpasswd []byte) *Registry {
	l.t.Helper()
	storage, err := registryStorage()
	must(l.t, err)
	server, err := startRegistryServer(l.scratch, registryConfig{storage: storage, htpasswd: htpasswd})
	must(l.t, err)
	l.t.Cleanup(server.stop)
	listener, err := listen("tcp", address)
	must(l.t, err)
	r := &Registry{Address: listener.Addr().String(), proxy: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host },
		Transport: server.transport,
		ErrorLog:  log.New(io.Discard, "", 0), // tests cut pulls short on purpose
	}}
	serve(l.t, listener, http.HandlerFunc(r.handle))
	return r
}

type registryConfig struct {
	storage  string
	writable bool
	htpasswd []byte // nil for no login
}

// registryServer is Debian's docker-registry on a Unix socket, which can be offered in any network namespace.
type registryServer struct {
	*daemon
	transport *http.Transport // reaches the server whatever host a URL names
}

func startRegistryServer(in *scratch, config registryConfig) (*registryServer, error) {
	dir, err := os.MkdirTemp(in.dir, "registry")
	if err != nil {
		return nil, err
	}
	socket := "@etcdform-test-" + randomID()
	lines := []string{
		"version: 0.1",
		"log: {level: warn, accesslog: {disabled: true}}",
		fmt.Sprintf("http: {net: unix, addr: %q, secret: test}", socket),
		"storage:",
		fmt.Sprintf("  filesystem: {rootdirectory: %q}", config.storage),
		fmt.Sprintf("  maintenance: {uploadpurging: {enabled: false}, readonly: {enabled: %t}}", !config.writable),
	}
	if config.htpasswd != nil {
		path := filepath.Join(dir, "htpasswd")
		if err := os.WriteFile(path, config.htpasswd, 0o600); err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}", path))
	}
	path := filepath.Join(dir, "config.yml")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		return nil, err
	}
	process, err := startDaemon(command(nil, "docker-registry", "serve", path), filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	err = process.await(func() error {
		conn, err := dial(context.Background(), "", "")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		process.stop()
		return nil, fmt.Errorf("start docker-registry: %w", err)
	}
	return &registryServer{daemon: process, transport: &http.Transport{DialContext: dial}}, nil
}
