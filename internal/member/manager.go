package member

import (
	"context"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// chooseManager is for a member that has a definition.
func (m *Instance) chooseManager(request resolve.Request) {
	current, home := request.Existing, m.Description.Home.Manager
	if m.Spec.Cluster == "" || !movable(current) {
		m.Choice, m.Refusal = resolve.Choose(request, m.Facts)
		return
	}
	// Files that name no manager mean the one from before the first move.
	if home != "" {
		request.Existing = home
	}
	request.MayMove = true
	m.Choice, m.Refusal = resolve.Choose(request, m.Facts)
	switch {
	case m.Refusal != nil:
	case !movable(m.Choice.Manager):
		request.Existing, request.MayMove = current, false
		m.Choice, m.Refusal = resolve.Choose(request, m.Facts)
	case m.Choice.Manager != current && !m.Spec.AllowMove:
		m.Refusal = change.Refuse("the member runs under %s, and the files ask for %s: keep service_manager = %[1]q. "+
			"If the move is meant, set allow_move = true", current, m.Choice.Manager)
	case m.Choice.Manager != current || home != "":
		m.Manager = eitherManager{m.Machine.Manager(m.Choice.Manager), m.Machine}
	}
}

func movable(manager string) bool { return manager == providers.Systemd || manager == providers.Docker }

func managerOf(s providers.Service) string {
	if s.Contained() {
		return providers.Docker
	}
	return providers.Systemd
}

// changesManager reports whether the member's definition is under another manager than s will be.
func (m *Instance) changesManager(s providers.Service) bool {
	_, moves := m.Manager.(eitherManager)
	return moves && m.Current.Contained() != s.Contained()
}

// CurrentProperties are those of the manager that has the member now.
func (m *Instance) CurrentProperties() providers.Properties {
	if either, moves := m.Manager.(eitherManager); moves {
		return either.of(m.Current).Properties()
	}
	return m.Manager.Properties()
}

// An eitherManager is that of a member which moves, or has moved, between systemd and Docker. It has the desired manager's
// Properties, and leaves each service to the manager that the service was rendered for, so that a rollback works too.
type eitherManager struct {
	providers.ServiceManager
	machine *resolve.Machine
}

func (e eitherManager) of(s providers.Service) providers.ServiceManager {
	return e.machine.Manager(managerOf(s))
}

func (e eitherManager) Observe(ctx context.Context, s providers.Service) (providers.State, error) {
	return e.of(s).Observe(ctx, s)
}

func (e eitherManager) Define(ctx context.Context, s providers.Service) ([]change.Change, error) {
	return e.of(s).Define(ctx, s)
}

func (e eitherManager) Start(ctx context.Context, s providers.Service) error {
	return e.of(s).Start(ctx, s)
}

func (e eitherManager) Stop(ctx context.Context, s providers.Service) error {
	return e.of(s).Stop(ctx, s)
}

func (e eitherManager) Remove(ctx context.Context, s providers.Service) error {
	return e.of(s).Remove(ctx, s)
}

func (e eitherManager) Guard(ctx context.Context, s providers.Service, on bool) error {
	return e.of(s).Guard(ctx, s, on)
}

func (e eitherManager) Log(ctx context.Context, s providers.Service) (string, error) {
	return e.of(s).Log(ctx, s)
}

func (e eitherManager) ReadLog(ctx context.Context, s providers.Service, cursor string, last int) (providers.LogPart, error) {
	return e.of(s).ReadLog(ctx, s, cursor, last)
}

func (e eitherManager) Tool(ctx context.Context, s providers.Service, program string, args ...string) ([]byte, error) {
	return e.of(s).Tool(ctx, s, program, args...)
}
