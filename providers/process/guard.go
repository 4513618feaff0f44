package process

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Guard implements providers.ServiceManager.
func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	if !on {
		return m.host.RemoveAll(ctx, at.marker)
	}
	return m.host.WriteFile(ctx, at.marker, strings.NewReader(""), host.Access{Mode: 0o600})
}

// checkGuard keeps a member that has served from founding a new cluster.
func (m *Manager) checkGuard(ctx context.Context, s providers.Service, at places) error {
	wal, database := cmp.Or(s.WALDir, path.Join(s.DataDir, "member/wal")), path.Join(s.DataDir, "member/snap/db")
	var guarded, hasLog, hasDatabase bool
	var group errgroup.Group
	group.Go(func() (err error) { guarded, err = host.Exists(ctx, m.host, at.marker); return err })
	group.Go(func() (err error) { hasDatabase, err = host.Exists(ctx, m.host, database); return err })
	group.Go(func() error {
		names, err := m.host.ReadDir(ctx, wal)
		hasLog = slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".wal") })
		return host.UnlessAbsent(err)
	})
	if err := group.Wait(); err != nil || !guarded || (hasLog && hasDatabase) {
		return err
	}
	return change.Refuse("this member has served before, but its data is missing from %s or %s: refusing to start it empty", wal, database)
}
