package docker

import (
	"context"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

// inspected is a container as the engine describes it. Nil stands for none.
type inspected struct {
	container.InspectResponse
	api *client.Client
}

// alive includes a container that the engine is about to start again.
func (c *inspected) alive() bool { return c != nil && c.State.Running }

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
