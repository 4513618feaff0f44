// Package doctor finds what is wrong with a cluster before it fails. It gathers facts, which changes no key and no host,
// and then judges them with pure functions.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/status"
)

// Cluster is what the files and the status say of a cluster, and where its members are.
type Cluster struct {
	Server       config.Server
	Certificates []*config.Certificate
	Stores       []*config.Store
	// OneOfSeveral is true if a command has to name the cluster.
	OneOfSeveral bool
	Status       status.Cluster
	Placements   []site.Placement
}

// Options say how to check.
type Options struct {
	// Duration is the interval over which etcd's metrics are compared.
	Duration time.Duration
	// SkipKeys leaves out the comparison of the keys, for which each member reads its whole database.
	SkipKeys bool
	// Watching is true in a round of watch, which renews certificates, so that a short life is no danger. Earlier is from its last round.
	Watching bool
	Earlier  RoundTrips
}

// RoundTrips are the counts of the members' round trips, by the IDs of a member and its peer. etcd notes one only every
// roundTripPeriod, so a short interval seldom has any.
type RoundTrips map[string]map[string]histogram

const roundTripPeriod = 30 * time.Second

// A Checkup is the result for one cluster.
type Checkup struct {
	Server    config.Server
	Status    status.Cluster
	Databases []status.Database
	// Findings has the errors first.
	Findings []status.Finding
	// KeysEqual is true if the keys of all voters were compared, and are the same.
	KeysEqual  bool
	RoundTrips RoundTrips
}

// Check takes Options.Duration, and the time of the hashes.
func Check(ctx context.Context, c Cluster, o Options) Checkup {
	return judge(gather(ctx, c, o))
}

func judge(f facts) Checkup {
	checkup := Checkup{Server: f.Server, Status: f.Status, RoundTrips: RoundTrips{}}
	for _, check := range []func(facts) []status.Finding{
		health, keys, speed, raft, databases, disks, clocks, certificates, authorities, backups, changeLogs, versions, corruptionChecks, layout,
	} {
		checkup.Findings = append(checkup.Findings, check(f)...)
	}
	slices.SortStableFunc(checkup.Findings, func(a, b status.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	for _, m := range f.members {
		if m.after != nil {
			checkup.RoundTrips[m.id] = m.after.roundTrips
		}
		if m.database.Size > 0 {
			checkup.Databases = append(checkup.Databases, m.database)
		}
	}
	checkup.KeysEqual = len(f.hashes) == f.voters() && len(keys(f)) == 0
	return checkup
}

// command adds the cluster's name to a command that takes one.
func (f facts) command(command string) string {
	if f.OneOfSeveral {
		return command + " " + hint.Cluster + " " + f.Server.Name()
	}
	return command
}

// again is the command after a repair by hand.
func (f facts) again() string { return f.command(hint.Doctor) }

// voters also counts the voters that are down.
func (f facts) voters() int {
	return len(slices.DeleteFunc(slices.Clone(f.Status.Members), func(m status.Row) bool { return m.Role == "learner" }))
}

func severity(isError bool) status.Severity {
	if isError {
		return status.Error
	}
	return status.Warning
}

func (f facts) notChecked(member, what string, err error) status.Finding {
	return status.Finding{
		Code: status.NotChecked, Severity: status.Warning, Subject: member, Summary: fmt.Sprintf("%s could not be checked", what),
		Evidence: err.Error(), Command: f.again(),
	}
}
