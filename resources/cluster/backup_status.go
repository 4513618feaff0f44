package cluster

import (
	"context"
	"path"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/status"
)

// backupStamp is how the script ends the name of a snapshot.
const backupStamp = "20060102T150405Z.db"

// Status reports on each member's timer and snapshots.
func (b *Backup) Status(ctx context.Context) []status.Backup {
	rows := make([]status.Backup, len(b.Cluster.Members))
	var group sync.WaitGroup
	for i, m := range b.Cluster.Members {
		rows[i] = status.Backup{Name: b.Name, Member: m.Spec.Name, Host: m.Site.Name()}
		group.Go(func() {
			if err := b.inspect(ctx, m, &rows[i]); err != nil {
				rows[i].Detail = "cannot be seen: " + err.Error()
			}
		})
	}
	group.Wait()
	return rows
}

func (b *Backup) inspect(ctx context.Context, m *Member, row *status.Backup) error {
	facts, err := m.Site.Facts(ctx)
	if err != nil {
		return err
	}
	if !runsTimers(facts) {
		row.Detail = "its timer needs systemd and root"
		return nil
	}
	names, err := m.Site.ReadDir(ctx, b.Directory)
	if host.UnlessAbsent(err) != nil {
		return err
	}
	prefix, unit := b.prefix(m.Spec.Name), b.unit(m.Spec.Name)
	for _, name := range names {
		at, err := time.Parse(backupStamp, name[min(len(prefix), len(name)):])
		if err == nil && name == prefix+at.Format(backupStamp) && at.After(row.Newest) {
			row.Newest, row.File = at, path.Join(b.Directory, name)
		}
	}
	timer, err := m.Site.Systemd().ObserveTimer(ctx, unit)
	if row.Failed = timer.Failed; timer.Failed {
		row.Detail = "the last run failed: see journalctl -u " + unit + ".service"
	} else if !timer.Active {
		row.Detail = "its timer does not run: etcdform apply starts it"
	}
	return err
}
