package doctor

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/etcdform/etcdform/internal/etcd"
)

// A sample is the part of a member's metrics that is judged. The counts are since the member's start.
type sample struct {
	logSync, commit histogram
	// roundTrips are by the peer's ID, in hexadecimal.
	roundTrips                                         map[string]histogram
	leaderChanges, failedProposals, committed, applied int64
	quota, started                                     int64
}

func readSample(ctx context.Context, at etcd.Endpoint) (*sample, error) {
	text, err := at.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("its metrics: %w", err)
	}
	first := func(name string) *dto.Metric {
		if metrics := families[name].GetMetric(); len(metrics) > 0 {
			return metrics[0]
		}
		return nil
	}
	number := func(name string) int64 {
		return int64(first(name).GetCounter().GetValue() + first(name).GetGauge().GetValue())
	}
	s := &sample{
		logSync:       histogramOf(first("etcd_disk_wal_fsync_duration_seconds")),
		commit:        histogramOf(first("etcd_disk_backend_commit_duration_seconds")),
		roundTrips:    map[string]histogram{},
		leaderChanges: number("etcd_server_leader_changes_seen_total"), failedProposals: number("etcd_server_proposals_failed_total"),
		committed: number("etcd_server_proposals_committed_total"), applied: number("etcd_server_proposals_applied_total"),
		quota: number("etcd_server_quota_backend_bytes"), started: number("process_start_time_seconds"),
	}
	for _, m := range families["etcd_network_peer_round_trip_time_seconds"].GetMetric() {
		if at := slices.IndexFunc(m.Label, func(l *dto.LabelPair) bool { return l.GetName() == "To" }); at >= 0 {
			s.roundTrips[m.Label[at].GetValue()] = histogramOf(m)
		}
	}
	return s, nil
}

// A histogram has times in seconds.
type histogram struct {
	count   uint64
	sum     float64
	buckets []bucket
}

// A bucket counts the times up to its bound.
type bucket struct {
	bound float64
	count uint64
}

func histogramOf(m *dto.Metric) histogram {
	h := histogram{count: m.GetHistogram().GetSampleCount(), sum: m.GetHistogram().GetSampleSum()}
	for _, b := range m.GetHistogram().GetBucket() {
		h.buckets = append(h.buckets, bucket{b.GetUpperBound(), b.GetCumulativeCount()})
	}
	return h
}

// since leaves out what an earlier reading had.
func (h histogram) since(before histogram) histogram {
	if len(before.buckets) != len(h.buckets) || before.count > h.count {
		return h
	}
	added := histogram{count: h.count - before.count, sum: h.sum - before.sum}
	for i, b := range h.buckets {
		added.buckets = append(added.buckets, bucket{b.bound, b.count - before.buckets[i].count})
	}
	return added
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}

// exceeds reports whether the 99th percentile is over a limit, and with what figures. Each of etcd's buckets is twice the
// one before, so a time that is read off inside one could be twice the truth. What counts is the bucket's lower bound, or the mean.
func (h histogram) exceeds(limit time.Duration) (evidence string, over bool) {
	if h.count == 0 {
		return "", false
	}
	var lower float64
	for _, b := range h.buckets {
		if float64(b.count) >= 0.99*float64(h.count) || math.IsInf(b.bound, 1) {
			break
		}
		lower = b.bound
	}
	mean := seconds(h.sum / float64(h.count))
	evidence = fmt.Sprintf("the 99th percentile is over %s, and the mean of %d is %s", seconds(lower), h.count, mean)
	return evidence, max(seconds(lower), mean) > limit
}
