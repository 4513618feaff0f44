package process

import (
	"cmp"
	"context"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Guard implements providers.ServiceManager.
func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	return providers.Mark(ctx, m.host, at.marker, on)
}

// checkGuard keeps a member that has run before from creating a new cluster.
func (m *Manager) checkGuard(ctx context.Context, s providers.Service, at places) error {
	if guarded, err := host.Exists(ctx, m.host, at.marker); !guarded {
		return err
	}
	return cmp.Or(providers.CheckData(ctx, m.host, s))
}
