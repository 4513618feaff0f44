package doctor

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/status"
)

func backups(f facts) (found []status.Finding) {
	for _, s := range f.Status.Stores {
		finding := status.Finding{Severity: status.Error, Subject: s.Address, Evidence: s.Detail, Command: f.command(hint.Push)}
		age := f.now.Sub(s.Newest)
		switch {
		case s.Fault == status.StoreUnreachable:
			finding.Code, finding.Summary, finding.Command = status.UnreachableStore, "store "+s.Name+" is unreachable", f.again()
			finding.Advice = "Make the store reachable from this machine, or correct its etcd_backup_store block."
		case s.Fault == status.ClusterLost:
			finding.Code, finding.Summary, finding.Command = status.ClusterUnhealthy, "the cluster's data is only in store "+s.Name, f.command(hint.List)
		case s.Fault == status.BackupMissing:
			finding.Code, finding.Summary = status.NoBackup, "store "+s.Name+" has no backup of the cluster"
		case s.Fault == status.BackupDamaged:
			finding.Code, finding.Summary = status.DamagedBackup, "the newest backup in store "+s.Name+" is damaged"
		case s.Fault == status.BackupOverdue:
			finding.Code, finding.Summary = status.StaleBackup, "the newest backup in store "+s.Name+" is stale"
			finding.Evidence = fmt.Sprintf("%s is %s old, and interval is %s", s.ID, span(age), span(s.Interval))
		case s.Interval == 0 && age > backupNotice:
			finding.Code, finding.Summary = status.StaleBackup, "the newest backup in store "+s.Name+" is stale"
			finding.Severity, finding.Evidence = status.Warning, fmt.Sprintf("%s is %s old, and the store has no interval", s.ID, span(age))
		default:
			continue
		}
		found = append(found, finding)
	}
	for _, b := range f.Status.Backups {
		// The health check reports a host that is unreachable.
		reached := slices.ContainsFunc(f.members, func(m *memberFacts) bool { return m.name == b.Member })
		if b.Detail != "" && reached {
			found = append(found, status.Finding{
				Code: status.FailingTimer, Severity: status.Warning, Subject: b.Name + " of " + b.Member, Evidence: b.Detail, Command: f.command(hint.Status),
				Summary: fmt.Sprintf("the timer of backup %s saves no snapshots of %s", b.Name, b.Member),
			})
		}
	}
	return found
}

func changeLogs(f facts) (found []status.Finding) {
	for _, s := range f.unrecorded {
		evidence := "it has continuous = true, and no watch is writing to it"
		if s.Spec.S3 == nil {
			evidence += " on this machine"
		}
		found = append(found, status.Finding{
			Code: status.ChangeLogStopped, Severity: status.Warning, Subject: s.Address, Summary: "the change log in store " + s.Name + " has stopped",
			Evidence: evidence, Command: f.command(hint.Watch),
		})
	}
	return found
}
