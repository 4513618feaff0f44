package watch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/doctor"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/status"
)

const (
	// hashPeriod is long, since a member applies no write while it hashes. Keys that were not found equal are compared sooner.
	hashPeriod, hashRetryRounds = 6 * time.Hour, 5
	longestSample               = 5 * time.Second
)

// A checker runs doctor.
type checker struct {
	*watch
	task task
	// These are by a cluster's address.
	comparisons map[string]comparison
	roundTrips  map[string]doctor.RoundTrips
}

// A comparison is the last comparison of a cluster's keys. Its findings stand until the next comparison.
type comparison struct {
	next     time.Time
	findings []status.Finding
}

func (c *checker) round(ctx context.Context) {
	files, began := c.files.Load(), time.Now()
	o := files.Options
	o.Refused = c.logins.refused()
	skipsKeys := func(address string) bool { return began.Before(c.comparisons[address].next) }
	report, err := run.Doctor(ctx, files.Config, o, func(address string) doctor.Options {
		return doctor.Options{Duration: min(longestSample, c.Interval/2), SkipKeys: skipsKeys(address), Watching: true, Earlier: c.roundTrips[address]}
	})
	if ctx.Err() != nil {
		return
	}
	c.logins.noteAll(report.Unreachable)
	c.task.ended(ctx, err)
	var clusters []monitor.Cluster
	var due []string
	comparisons := map[string]comparison{}
	c.roundTrips = map[string]doctor.RoundTrips{}
	for _, checkup := range report.Clusters {
		address := checkup.Server.Address()
		c.roundTrips[address] = checkup.RoundTrips
		comparisons[address] = c.comparisons[address]
		if skipsKeys(address) {
			checkup.Findings = slices.Concat(comparisons[address].findings, checkup.Findings)
		} else {
			comparisons[address] = c.compared(checkup)
		}
		checkup.Findings = slices.DeleteFunc(checkup.Findings, func(f status.Finding) bool { return c.overtaken(f, began) })
		if c.needsDefrag(checkup) {
			due = append(due, address)
		}
		c.tellFindings(ctx, checkup)
		c.wakeKeepers(checkup.Status.Stores)
		clusters = append(clusters, show(checkup, o.Hide))
	}
	c.comparisons = comparisons
	c.defrags.Store(&due)
	c.board.Update(func(s *monitor.State) {
		s.Checked = time.Now()
		s.SetClusters(clusters, s.Checked)
		// A defragmentation that failed is no longer a fault once none is due.
		maps.DeleteFunc(s.Tasks, func(id monitor.TaskID, t monitor.Task) bool {
			return id.Name == "defrag" && t.Error != "" && !slices.Contains(due, id.Subject)
		})
	})
}

func (c *checker) compared(checkup doctor.Checkup) comparison {
	if checkup.KeysEqual {
		return comparison{next: time.Now().Add(hashPeriod)}
	}
	return comparison{
		next:     time.Now().Add(hashRetryRounds * c.Interval),
		findings: slices.DeleteFunc(slices.Clone(checkup.Findings), func(f status.Finding) bool { return f.Code != status.DataDiffers }),
	}
}

func (c *checker) needsDefrag(checkup doctor.Checkup) bool {
	m := checkup.Server.Maintenance()
	if slices.ContainsFunc(checkup.Status.Members, func(row status.Row) bool { return slices.Contains(row.Alarms, "NOSPACE") }) {
		return slices.Contains(c.Allow, change.Compact)
	}
	fragmented := slices.ContainsFunc(checkup.Databases, func(db status.Database) bool { return m.Fragmented(db.Size, db.InUse) })
	return fragmented && checkup.Status.Healthy && m.Window.Has(time.Now()) && (m.Declared || slices.Contains(c.Allow, change.Defragment))
}

func (c *checker) tellFindings(ctx context.Context, checkup doctor.Checkup) {
	var items []item
	for _, f := range checkup.Findings {
		level := slog.LevelWarn
		if f.Severity == status.Error {
			level = slog.LevelError
		}
		items = append(items, item{fmt.Sprint(f.Code, f.Severity, f.Subject), level, f.Summary, []slog.Attr{
			slog.String("cluster", checkup.Status.Name), slog.String("code", string(f.Code)), slog.String("evidence", f.Evidence),
			slog.String("advice", f.Advice), slog.String("next", f.Command),
		}})
	}
	topic := "findings " + checkup.Server.Address()
	c.tell(ctx, topic, c.news.lasting(topic, items)...)
}

// show leaves out the secrets.
func show(checkup doctor.Checkup, hide func(string) string) monitor.Cluster {
	s := checkup.Status
	c := monitor.Cluster{Name: hide(s.Name), Healthy: s.Healthy}
	expires := func(kind, name string, t time.Time) {
		if !t.IsZero() {
			c.Expiries = append(c.Expiries, monitor.Expiry{Kind: kind, Name: hide(name), Time: t})
		}
	}
	for _, row := range s.Members {
		m := monitor.Member{Name: hide(row.Name), Host: hide(row.Host), Version: row.Version, Role: row.Role, Health: row.Health}
		if at := slices.IndexFunc(checkup.Databases, func(db status.Database) bool { return db.Member == row.Name }); at >= 0 {
			m.Database = checkup.Databases[at]
		}
		c.Members = append(c.Members, m)
		expires("member", row.Name, row.CertificateExpiry)
	}
	for _, client := range s.Certificates {
		expires("client", client.Address, client.Expiry)
	}
	for _, ca := range s.Authorities {
		expires("ca", fmt.Sprintf("%s, generation %d", ca.Side, ca.Generation), ca.Expiry)
	}
	for _, f := range checkup.Findings {
		c.Findings = append(c.Findings, f.Hidden(hide))
	}
	for _, store := range s.Stores {
		c.Stores = append(c.Stores, monitor.Store{Address: store.Address, Interval: store.Interval, Newest: store.Newest, Sizes: store.Sizes})
	}
	return c
}
