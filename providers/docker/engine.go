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

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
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

// inspected is a container as the engine describes it. Nil stands for none.
type inspected struct {
	container.InspectResponse
	api *client.Client
}

// alive includes a container that the engine is about to start again.
func (c *inspected) alive() bool   { return c != nil && c.State.Running }
func (c *inspected) running() bool { return c.alive() && !c.State.Restarting }
func (c *inspected) foreign() bool { return c != nil && c.Config.Labels[memberLabel] == "" }

func (c *inspected) madeFrom(d definition) bool {
	return c != nil && c.Config.Labels[definitionLabel] == d.digest()
}

func (e *Engine) inspect(ctx context.Context, name string) (*inspected, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return nil, err
	}
	found, err := api.ContainerInspect(ctx, name)
	// The engine also answers to the beginning of another container's ID.
	if errdefs.IsNotFound(err) || (err == nil && found.Name != "/"+name && found.ID != name) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("inspect the container %s: %w", name, err)
	}
	return &inspected{found, api}, nil
}

// containers includes the stopped ones.
func (e *Engine) containers(ctx context.Context, only ...filters.KeyValuePair) ([]container.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return nil, err
	}
	return api.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(only...)})
}

func (c *inspected) stop(ctx context.Context) error {
	if !c.alive() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	if err := c.api.ContainerStop(ctx, c.ID, container.StopOptions{Timeout: new(stopSeconds)}); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stop the container %s: %w", c.Name[1:], err)
	}
	return nil
}

// discard removes a stopped container. Its volumes stay: another tool may have
// kept the data in one.
func (c *inspected) discard(ctx context.Context) error {
	if c == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A removal that a killed run asked for may still be under way.
	return change.Poll(ctx, pingTimeout, func() (bool, error) {
		err := c.api.ContainerRemove(ctx, c.ID, container.RemoveOptions{})
		if err == nil || errdefs.IsNotFound(err) {
			return true, nil
		}
		return !errdefs.IsConflict(err), fmt.Errorf("remove the container %s: %w", c.Name[1:], err)
	})
}
