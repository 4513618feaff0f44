package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// Snapshot prints what a snapshot holds, and a blank line.
func (p Printer) Snapshot(s etcdform.SnapshotInfo) {
	when := fmt.Sprintf("%s, %s ago", moment(s.Time), formatAge(max(0, time.Since(s.Time))))
	if s.Survivor != "" {
		when += " (when the data was copied)"
	} else if !s.Dated {
		when += " (the file's time; the snapshot may be older)"
	}
	cluster := cmp.Or(s.Cluster, "its name was not recorded")
	if len(s.Members) > 0 {
		cluster += ", with the members " + strings.Join(s.Members, ", ")
	}
	revision := strconv.FormatInt(s.Revision, 10)
	if s.Replayed > 0 {
		revision += ", with " + count(int(s.Replayed), "revision") + " from the change log"
	}
	p.Out.printf("%s\n", p.Out.paint(bold, printable(strings.TrimSpace("Snapshot "+s.ID))))
	for _, line := range [][2]string{
		{"from:", s.Location}, {"time:", when}, {"cluster:", cluster}, {"version:", "etcd " + cmp.Or(s.Version, "(not recorded)")},
		{"revision:", revision}, {"keys:", fmt.Sprintf("%s, in %s", number(int(s.Keys)), size(s.Size))},
	} {
		if line[1] != "" {
			p.Out.hanging(2, dim, pad(line[0], len("revision: ")), plain, line[1])
		}
	}
	p.Out.printf("\n")
}

// Verified prints the end of snapshot verify.
func (p Printer) Verified(result *etcdform.Result) {
	if result.Snapshot == nil {
		p.Finished(result, "Verify", "verified")
		return
	}
	p.Warnings(result)
	p.Snapshot(*result.Snapshot)
	how := "No hash of its keys was recorded to compare it with."
	if result.Snapshot.Proven {
		how = "Its keys have the hash that was recorded when it was pushed."
	} else if result.Snapshot.Replayed > 0 {
		how = "Its keys have the hash that was recorded when it was pushed, and the change log follows from them."
	}
	p.Out.wrapf(2, "%s the snapshot restores. %s", p.Out.paint(boldGreen, "Verified:"), how)
}

// Restoring prints the snapshot of a restore, before anything is changed.
func (p Printer) Restoring(s etcdform.SnapshotInfo) {
	p.Snapshot(s)
	if s.Survivor != "" {
		p.Out.wrapf(0, "All writes that did not reach member %s will be lost.", printable(s.Survivor))
	} else {
		p.Out.wrapf(0, "All writes after %s will be lost.", moment(s.Time))
	}
	p.Out.printf("\n")
}

// Restored prints the end of a restore.
func (p Printer) Restored(result *etcdform.Result) {
	p.Finished(result, "Restore", "changed")
	if result.Summary.Changed > 0 && result.Error == "" {
		p.Out.wrapf(0, "The data is back. Run `etcdform apply` for the rest of your files, and then take a new backup.")
	}
}

// Reading says, apart from etcdctl's output, which snapshot that is from.
func (p Printer) Reading(s etcdform.SnapshotInfo, warnings []string) {
	p.Warn(warnings...)
	p.Err.wrapf(2, "Reading the snapshot of %s, at revision %d.", moment(s.Time), s.Revision)
}

// Snapshots prints a table for each store and each etcd_backup.
func (p Printer) Snapshots(list *etcdform.SnapshotList) {
	var addresses []string
	for _, s := range list.Snapshots {
		if !slices.Contains(addresses, s.Address) {
			addresses = append(addresses, s.Address)
		}
	}
	if len(addresses) == 0 && list.Error == "" {
		p.Out.printf("No snapshot was found.\n")
	}
	for i, address := range addresses {
		if i > 0 {
			p.Out.printf("\n")
		}
		own := slices.DeleteFunc(slices.Clone(list.Snapshots), func(s etcdform.ListedSnapshot) bool { return s.Address != address })
		p.Out.printf("%s\n", p.Out.paint(bold, printable(address)))
		p.table(p.snapshotColumns(own))
		for _, s := range own {
			if s.Fault != "" {
				p.Out.problem(s.ID + " is not proven: " + s.Fault)
			}
		}
		p.spans(slices.DeleteFunc(slices.Clone(list.Spans), func(s etcdform.Span) bool { return s.Address != address }))
	}
	p.Warn(list.Warnings...)
}

func (p Printer) spans(spans []etcdform.Span) {
	if len(spans) > 0 {
		p.Out.printf("\nWith the change log, --revision and --at restore any moment of:\n")
	}
	for _, s := range spans {
		from, to := snapshot.Moment{Revision: s.FromRevision, Time: s.FromTime}, snapshot.Moment{Revision: s.ToRevision, Time: s.ToTime}
		p.Out.Say(listItem + snapshot.Span{From: from, To: to}.Describe())
	}
}

func (p Printer) snapshotColumns(snapshots []etcdform.ListedSnapshot) []column {
	headings := []string{"ID", "AGE", "PROVEN", "REVISION", "KEYS", "SIZE", "VERSION", "LOCATION"}
	columns := columnsOf(snapshots, headings, func(s etcdform.ListedSnapshot) []string {
		var age, revision, keys, stored string
		if !s.Time.IsZero() {
			age = formatAge(max(0, time.Since(s.Time)))
		}
		if s.Revision > 0 {
			revision = strconv.FormatInt(s.Revision, 10)
		}
		if s.ClusterID != "" {
			keys = number(int(s.Keys))
		}
		if s.Size > 0 {
			stored = size(s.Size)
		}
		proven := "no"
		if s.Proven {
			proven = "yes"
		}
		return []string{s.ID, age, proven, revision, keys, stored, s.Version, s.Location}
	})
	// The last columns give way to the width.
	for !p.Verbose && p.excess(columns) > 0 && len(columns) > slices.Index(headings, "SIZE") {
		columns = columns[:len(columns)-1]
	}
	return columns
}
