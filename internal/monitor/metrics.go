package monitor

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/etcdform/etcdform/internal/status"
)

// A metric is a name that programs rely on. None may change. docs/reference/metrics.md is generated from the calls of define.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func define(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("etcdform_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

var (
	buildInfo     = define("build_info", "Always 1.", "version")
	interval      = define("watch_interval_seconds", "The time between two rounds.")
	filesValid    = define("files_valid", "0 while the files are broken, and the last good ones are used.")
	filesOutdated = define("files_outdated", "1 while the files are older than the last apply.")
	drift         = define("drift_changes", "Changes that the files need and that were not made, and blocks that wait or have left the files.")
	changes       = define("changes_total", "Changes that were made.", "kind")
	lastSuccess   = define("last_success_timestamp_seconds", "When a task (apply, doctor, defrag, push or change_log) last succeeded, or 0.", "task", "subject")
	taskFailing   = define("task_failing", "1 if the last run of a task failed.", "task", "subject")

	clusterHealthy = define("cluster_healthy", "1 if the status command would call the cluster healthy.", "cluster")
	memberHealthy  = define("member_healthy", "1 if the member serves.", "cluster", "member")
	memberDrained  = define("member_drained", "1 if the member is drained.", "cluster", "member")
	databaseSize   = define("database_size_bytes", "The size of the member's database. Absent while the member does not serve.", "cluster", "member")
	databaseInUse  = define("database_in_use_bytes", "The part of the database that is in use.", "cluster", "member")
	databaseQuota  = define("database_quota_bytes", "The size at which writes stop.", "cluster", "member")
	expiry         = define("certificate_expiry_timestamp_seconds", "When a certificate ends. The kind is member, client or ca.", "cluster", "kind", "name")
	findingCount   = define("findings", "The number of doctor's findings.", "cluster", "severity")
	finding        = define("finding", "1 for each of doctor's findings.", "cluster", "code", "severity", "subject")

	backupAge      = define("backup_age_seconds", "The age of the newest proven backup.", "cluster", "store")
	backupInterval = define("backup_interval_seconds", "The store's interval.", "cluster", "store")
	logRevision    = define("change_log_revision", "The revision up to which the store has every change. Absent while another watch writes the log.", "store")
	logAge         = define("change_log_age_seconds", "How long ago the cluster had the change log's last revision.", "store")
	logGaps        = define("change_log_gaps_total", "Gaps in the change log since watch started.", "store")
)

// A collector describes no metric in advance, since members and stores come and go.
type collector struct{ board *Board }

func (collector) Describe(chan<- *prometheus.Desc) {}

// A scrape gathers the samples of one request.
type scrape struct {
	to chan<- prometheus.Metric
	// sent keeps two members of one name, as in a move, from failing the scrape.
	sent map[sampleID]bool
}

type sampleID struct {
	desc   *prometheus.Desc
	labels string
}

func (s scrape) send(m metric, value float64, labels ...string) {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "?")
	}
	if id := (sampleID{m.desc, strings.Join(labels, "\x00")}); !s.sent[id] {
		s.sent[id] = true
		s.to <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func timestamp(t time.Time) float64 { return max(0, float64(t.Unix())) }

func (c collector) Collect(to chan<- prometheus.Metric) {
	state, s := c.board.Read(), scrape{to, map[sampleID]bool{}}
	s.send(buildInfo, 1, state.Version)
	s.send(interval, state.Interval.Seconds())
	s.send(filesValid, flag(state.BrokenFiles == ""))
	s.send(filesOutdated, flag(state.OutdatedFiles != ""))
	s.send(drift, float64(len(state.Pending)))
	for kind, count := range state.Made {
		s.send(changes, float64(count), kind)
	}
	for id, task := range state.Tasks {
		s.send(lastSuccess, timestamp(task.LastSuccess), id.Name, id.Subject)
		s.send(taskFailing, flag(task.Error != ""), id.Name, id.Subject)
	}
	for store, log := range state.Logs {
		if s.send(logGaps, float64(log.Gaps), store); !log.StandingBy {
			s.send(logRevision, float64(log.Complete.Revision), store)
			s.send(logAge, time.Since(log.Complete.Time).Seconds(), store)
		}
	}
	for _, cluster := range state.Clusters {
		s.cluster(cluster)
	}
}

func (s scrape) cluster(c Cluster) {
	s.send(clusterHealthy, flag(c.Healthy), c.Name)
	for _, m := range c.Members {
		s.send(memberHealthy, flag(m.Health == status.Healthy), c.Name, m.Name)
		s.send(memberDrained, flag(m.Health == status.Drained), c.Name, m.Name)
		for metric, bytes := range map[metric]int64{databaseSize: m.Database.Size, databaseInUse: m.Database.InUse, databaseQuota: m.Database.Quota} {
			if bytes > 0 {
				s.send(metric, float64(bytes), c.Name, m.Name)
			}
		}
	}
	for _, e := range c.Expiries {
		s.send(expiry, timestamp(e.Time), c.Name, e.Kind, e.Name)
	}
	for _, severity := range []status.Severity{status.Error, status.Warning} {
		others := func(f status.Finding) bool { return f.Severity != severity }
		s.send(findingCount, float64(len(slices.DeleteFunc(slices.Clone(c.Findings), others))), c.Name, string(severity))
	}
	for _, f := range c.Findings {
		s.send(finding, 1, c.Name, string(f.Code), string(f.Severity), f.Subject)
	}
	for _, store := range c.Stores {
		if !store.Newest.IsZero() {
			s.send(backupAge, time.Since(store.Newest).Seconds(), c.Name, store.Address)
		}
		if store.Interval > 0 {
			s.send(backupInterval, store.Interval.Seconds(), c.Name, store.Address)
		}
	}
}
