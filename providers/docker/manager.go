// Package docker installs etcd as an image and runs it in a container, through
// the API of the engine on the member's host.
package docker

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/docker/docker/api/types/container"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// The labels of a member's container.
const (
	// memberLabel holds the member's directory, which also tells apart the
	// members of one name under different roots.
	memberLabel     = "etcdform.member"
	definitionLabel = "etcdform.definition"
	userLabel       = "etcdform.user"
	programLabel    = "etcdform.program"
	versionLabel    = "etcdform.version"
)

// Manager is the providers.ServiceManager of one host's containers. A container
// cannot be edited, so what the next start is to use waits in a file on the host.
// It is safe for concurrent use.
type Manager struct {
	engine *Engine
	host   host.Host
	locks  providers.Locks
}

var _ providers.ServiceManager = (*Manager)(nil)

// NewManager returns the manager for an engine.
func NewManager(e *Engine) *Manager { return &Manager{engine: e, host: e.host} }

func (m *Manager) Properties() providers.Properties {
	return providers.Properties{Boots: true, StopCommand: "docker stop", ExecCommand: "docker exec", Isolation: m}
}

// places are where one service's files are on the host.
type places struct {
	member, definition string
	// stopped names a run that ended badly, but has been stopped since.
	stopped       string
	marker, guard string
}

func (m *Manager) locate(ctx context.Context, s providers.Service) (places, error) {
	if err := s.CheckName(); err != nil {
		return places{}, err
	}
	facts, err := m.host.Facts(ctx)
	member := facts.Layout.Member(s.Name)
	return places{
		member:     member,
		definition: path.Join(member, "container.json"),
		stopped:    path.Join(member, "stopped"),
		marker:     providers.Marker(facts.Layout, s),
		guard:      path.Join(member, "guard"),
	}, err
}

func (m *Manager) find(ctx context.Context, s providers.Service) (places, *inspected, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return at, nil, err
	}
	c, err := m.engine.inspect(ctx, s.Unit)
	if c != nil && !c.foreign() && c.Config.Labels[memberLabel] != at.member {
		return at, nil, change.Refuse("the container %s belongs to the member in %s: remove that member, or choose another container_name",
			s.Unit, c.Config.Labels[memberLabel])
	}
	return at, c, err
}

func (m *Manager) Start(ctx context.Context, s providers.Service) error {
	ctx, cancel := context.WithTimeout(ctx, providers.StopTimeout+callTimeout)
	defer cancel()
	defer m.locks.Lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if err != nil {
		return err
	}
	d, err := definitionOf(s)
	// A container that keeps crashing runs for a moment at each try, which is no reason to
	// leave it on an earlier definition.
	if err != nil || c.running() && (c.RestartCount == 0 || c.madeFrom(d) || c.foreign()) {
		return err
	}
	if guard, err := m.observeGuard(ctx, s, at); err != nil {
		return err
	} else if guard.blocks() {
		return guard.refusal
	}
	// A container that keeps crashing may be up to a minute from its next try.
	if err := c.stop(ctx); err != nil {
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

func (m *Manager) Stop(ctx context.Context, s providers.Service) error {
	defer m.locks.Lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if c == nil {
		return err
	}
	if err := c.stop(ctx); err != nil {
		return err
	}
	c, err = m.engine.inspect(ctx, s.Unit)
	if c == nil || !c.endedBadly() {
		return err
	}
	// The engine does not show whether an exit was asked for.
	return m.host.WriteFile(ctx, at.stopped, strings.NewReader(c.ending()), host.Access{Mode: 0o600})
}

func (m *Manager) Remove(ctx context.Context, s providers.Service) error {
	defer m.locks.Lock(s.Name)()
	at, c, err := m.find(ctx, s)
	if err != nil {
		return err
	}
	if err := c.stop(ctx); err != nil {
		return err
	}
	if err := c.discard(ctx); err != nil {
		return err
	}
	return errors.Join(m.host.RemoveAll(ctx, at.stopped), m.host.RemoveAll(ctx, at.definition))
}
