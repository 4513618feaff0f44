package backup

import (
	"context"
	"path"
	"time"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
)

// backupStamp is how the script ends the name of a snapshot.
const backupStamp = "20060102T150405Z.db"

// Status reports on each member's timer and snapshots.
func (b *Timers) Status(ctx context.Context) []status.Backup {
	return parallel.Map(b.ClusterSpec.Members, func(m *spec.ClusterMember) status.Backup {
		row := status.Backup{Name: b.Name, Member: m.Spec.Name, Host: b.Hosts[m.Spec.Host].Name()}
		if err := b.observeTimer(ctx, m, &row); err != nil {
			row.Detail = "its host is unreachable: " + err.Error()
		}
		return row
	})
}

func (b *Timers) observeTimer(ctx context.Context, m *spec.ClusterMember, row *status.Backup) error {
	facts, err := b.Hosts[m.Spec.Host].Facts(ctx)
	if err != nil {
		return err
	}
	if !runsTimers(facts) {
		row.Detail = "its timer needs systemd and root"
		return nil
	}
	names, err := b.Hosts[m.Spec.Host].ReadDir(ctx, b.Directory)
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
	timer, err := b.Hosts[m.Spec.Host].Systemd().ObserveTimer(ctx, unit)
	if row.Failed = timer.Failed; timer.Failed {
		row.Detail = "the last run failed: see journalctl -u " + unit + ".service"
	} else if !timer.Active {
		row.Detail = "its timer does not run: " + hint.Apply + " starts it"
	}
	return err
}
