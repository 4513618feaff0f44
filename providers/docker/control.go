package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Start implements providers.ServiceManager.
func (m *Manager) Start(ctx context.Context, s providers.Service) error {
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	defer m.locks.lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if err != nil || c.running() {
		return err
	}
	d, err := definitionOf(s)
	if err != nil {
		return err
	}
	if guard, err := m.observeGuard(ctx, s, at); err != nil {
		return err
	} else if guard.blocks() {
		return guard.refusal
	}
	// One that keeps crashing may be up to a minute from its next try.
	if err := m.engine.stop(ctx, c); err != nil {
		return err
	}
	if err := errors.Join(m.prepare(ctx, s, d), m.host.RemoveAll(ctx, at.stopped)); err != nil {
		return err
	}
	api, err := m.engine.api(ctx)
	if err != nil {
		return err
	}
	if err := api.ContainerStart(ctx, s.Unit, container.StartOptions{}); err != nil {
		return fmt.Errorf("start the container %s: %w", s.Unit, err)
	}
	return nil
}

// Stop implements providers.ServiceManager.
func (m *Manager) Stop(ctx context.Context, s providers.Service) error {
	defer m.locks.lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if c == nil {
		return err
	}
	if err := m.engine.stop(ctx, c); err != nil {
		return err
	}
	if c, err = m.engine.inspect(ctx, s.Unit); c == nil || !c.endedBadly() {
		return err
	}
	// The engine does not show whether an exit was asked for.
	return m.host.WriteFile(ctx, at.stopped, strings.NewReader(c.ending()), host.Access{Mode: 0o600})
}

// Remove implements providers.ServiceManager.
func (m *Manager) Remove(ctx context.Context, s providers.Service) error {
	defer m.locks.lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if err != nil {
		return err
	}
	if err := m.engine.stop(ctx, c); err != nil {
		return err
	}
	if err := m.engine.discard(ctx, c); err != nil {
		return err
	}
	return errors.Join(m.host.RemoveAll(ctx, at.stopped), m.host.RemoveAll(ctx, at.definition))
}

func (e *Engine) stop(ctx context.Context, c *inspected) error {
	if !c.alive() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return err
	}
	seconds := int(providers.StopTimeout.Seconds())
	if err := api.ContainerStop(ctx, c.ID, container.StopOptions{Timeout: &seconds}); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stop the container %s: %w", c.Name[1:], err)
	}
	return nil
}

// discard removes a stopped container. Its volumes stay: another tool may have
// kept the data in one.
func (e *Engine) discard(ctx context.Context, c *inspected) error {
	if c == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	api, err := e.api(ctx)
	if err != nil {
		return err
	}
	// A removal that a killed run asked for may still be under way.
	return change.Poll(ctx, pingTimeout, func() (bool, error) {
		err := api.ContainerRemove(ctx, c.ID, container.RemoveOptions{})
		if err == nil || errdefs.IsNotFound(err) {
			return true, nil
		}
		return !errdefs.IsConflict(err), fmt.Errorf("remove the container %s: %w", c.Name[1:], err)
	})
}
