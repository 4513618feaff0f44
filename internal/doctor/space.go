package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/status"
)

const (
	// These are parts of the quota.
	quotaWarning, quotaError = 0.8, 0.9
	// logSpace is etcd's two preallocated log segments, with a margin.
	logSpace = 160 << 20
	// skewLimit is where etcd itself begins to warn.
	skewLimit = time.Second
)

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

func databases(f facts) (found []status.Finding) {
	for _, m := range f.members {
		db := m.database
		full := float64(db.Size) / float64(db.Quota)
		sizes := fmt.Sprintf("it has %s, of which %s are in use", byteSize(db.Size), byteSize(cmp.Or(db.InUse, db.Size)))
		switch {
		case db.Quota > 0 && full >= quotaWarning:
			finding := status.Finding{
				Code: status.NearQuota, Severity: severity(full >= quotaError), Subject: m.name, Command: f.command(hint.Defrag),
				Summary:  fmt.Sprintf("the database of %s is at %.0f%% of its quota", m.name, 100*full),
				Evidence: fmt.Sprintf("%s. At %s the cluster takes no more writes", sizes, byteSize(db.Quota)),
			}
			if float64(cmp.Or(db.InUse, db.Size)) >= 0.75*quotaWarning*float64(db.Quota) {
				finding.Advice = fmt.Sprintf("A defragmentation would free too little. Set quota_backend_bytes = %d in the files.", 2*max(db.Quota, db.Size))
				finding.Command = hint.Apply
			}
			found = append(found, finding)
		case f.Server.Maintenance().Fragmented(db.Size, db.InUse):
			found = append(found, status.Finding{
				Code: status.Fragmented, Severity: status.Warning, Subject: m.name, Evidence: sizes, Command: f.command(hint.Defrag),
				Summary: fmt.Sprintf("the database of %s is %d%% free space", m.name, 100*(db.Size-db.InUse)/db.Size),
			})
		}
	}
	return found
}

func disks(f facts) (found []status.Finding) {
	for _, m := range f.members {
		if m.unread != nil {
			found = append(found, f.notChecked(m.name, "the disk and the clock of "+m.host, m.unread))
		}
		for _, d := range m.disks {
			needed, purpose := int64(logSpace), "for its log"
			if db := m.database; d.holdsData && d.free >= logSpace {
				needed, purpose = needed+max(0, db.Quota-db.Size)+db.InUse, "to reach its quota, and to be defragmented"
			}
			if d.free < needed {
				found = append(found, status.Finding{
					Code: status.LowDiskSpace, Severity: severity(d.free < logSpace), Subject: m.name,
					Summary:  fmt.Sprintf("member %s is short of disk space on %s", m.name, m.host),
					Evidence: fmt.Sprintf("%s has %s free, and the member needs %s %s", d.dir, byteSize(d.free), byteSize(needed), purpose),
					Advice:   "Make room on that disk.", Command: f.again(),
				})
			}
		}
	}
	return found
}

func clocks(f facts) (found []status.Finding) {
	for _, m := range f.members {
		if m.skew.Abs() <= skewLimit {
			continue
		}
		direction := "ahead of"
		if m.skew < 0 {
			direction = "behind"
		}
		found = append(found, status.Finding{
			Code: status.ClockSkew, Severity: status.Warning, Subject: m.name, Summary: fmt.Sprintf("the clock of %s differs from this machine's", m.host),
			Evidence: fmt.Sprintf("it is at least %s %s this one", m.skew.Abs().Truncate(time.Second), direction),
			Advice:   "Correct the clock that is wrong, with NTP.", Command: f.again(),
		})
	}
	return found
}
