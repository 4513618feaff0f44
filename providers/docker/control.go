package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Start implements providers.ServiceManager.
func (m *Manager) Start(ctx context.Context, s providers.Service) error {
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	defer m.locks.Lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if err != nil {
		return err
	}
	d, err := definitionOf(s)
	// One that keeps crashing runs for a moment at each try, which is no reason to
	// leave it on an earlier definition.
	if err != nil || c.running() && (c.RestartCount == 0 || c.madeFrom(d) || c.foreign()) {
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
	defer m.locks.Lock(s.Name)()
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
	defer m.locks.Lock(s.Name)()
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
