package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/docker/docker/client"

	"github.com/etcdform/etcdform/internal/host"
)

const (
	pingTimeout = 20 * time.Second
	// callTimeout bounds an operation that neither pulls nor waits for a process.
	callTimeout = 2 * time.Minute
)

// Engine is the Docker engine of one host. It is safe for concurrent use.
type Engine struct {
	host host.Host

	mu     sync.Mutex
	client *client.Client
}

// NewEngine connects to nothing until the engine is used.
func NewEngine(h host.Host) *Engine { return &Engine{host: h} }

// Close ends the idle connections.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		e.client.Close()
		e.client = nil
	}
}

// api does not remember a failure, so that a retry finds an engine that was late.
func (e *Engine) api(ctx context.Context) (*client.Client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		return e.client, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	// The client would replace the reason for a failed connection with a guess.
	conn, err := e.host.DockerEngine(ctx)
	if err != nil {
		return nil, e.unreachable(ctx, err)
	}
	conn.Close()

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.host.DockerEngine(ctx) }
	// Over SSH each connection is a session, of which sshd allows ten.
	transport := &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 2, IdleConnTimeout: 30 * time.Second}
	api, err := client.NewClientWithOpts(client.WithHTTPClient(&http.Client{Transport: transport}), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, err
	}
	ping, err := api.Ping(ctx)
	if err != nil {
		api.Close()
		if e.hasOnlyPodman(ctx) {
			return nil, e.refusePodman()
		}
		// Over SSH, this is how the socket that a stopped engine has left shows.
		return nil, fmt.Errorf("the Docker engine on %s does not answer (%s): start Docker if it is stopped", e.host.Name(), err.Error())
	}
	api.NegotiateAPIVersionPing(ping)
	e.client = api
	return api, nil
}

// unreachable does not wrap a cause that it explains: a missing socket must not
// read as a missing container.
func (e *Engine) unreachable(ctx context.Context, err error) error {
	name, cause := e.host.Name(), err.Error()
	denied, absent := errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
	if e.hasOnlyPodman(ctx) {
		return e.refusePodman()
	} else if !denied && !absent {
		return fmt.Errorf("cannot reach the Docker engine on %s: %w", name, err)
	}
	// The operator's own privileges and variables count on this machine only.
	switch facts, _ := e.host.Facts(ctx); {
	case denied && facts.Local:
		return fmt.Errorf("no permission to use the Docker engine on %s (%s): run etcdform with sudo, or as a member of the docker group", name, cause)
	case denied:
		return fmt.Errorf("no permission to use the Docker engine on %s (%s): set sudo = true in the host block", name, cause)
	case facts.Local:
		return fmt.Errorf("no Docker engine is running on %s (%s): install and start Docker, or name its socket in DOCKER_HOST", name, cause)
	}
	return fmt.Errorf("no Docker engine is running on %s (%s): install and start Docker there", name, cause)
}
