package doctor

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/status"
)

// observed has etcd's buckets for a disk.
func observed(times ...float64) (h histogram) {
	for bound := 0.001; bound < 10; bound *= 2 {
		h.buckets = append(h.buckets, bucket{bound: bound})
	}
	h.buckets = append(h.buckets, bucket{bound: math.Inf(1)})
	for _, t := range times {
		h.count, h.sum = h.count+1, h.sum+t
		for i, b := range h.buckets {
			if t <= b.bound {
				h.buckets[i].count++
			}
		}
	}
	return h
}

func TestThePercentile(t *testing.T) {
	fast := func(n int, more ...float64) []float64 { return append(slices.Repeat([]float64{0.002}, n), more...) }
	for name, c := range map[string]struct {
		before, added []float64
		over          bool
	}{
		"nothing":                            {},
		"900 ms":                             {added: []float64{0.9, 0.9}, over: true},
		"in the bucket that holds the limit": {added: []float64{0.3, 0.4}},
		"over the limit, in that bucket":     {added: []float64{0.505, 0.51}, over: true},
		"one in fifty":                       {added: fast(49, 0.9), over: true},
		"one in a thousand":                  {added: fast(999, 0.9)},
		"beyond the last bucket":             {added: fast(49, 20), over: true},
		"slow only before the interval":      {before: []float64{0.9, 0.9}, added: fast(5)},
		"slow only in the interval":          {before: fast(5000), added: []float64{0.9}, over: true},
	} {
		if evidence, over := observed(slices.Concat(c.before, c.added)...).since(observed(c.before...)).exceeds(logSyncLimit); over != c.over {
			t.Errorf("%s: got %t, with %q", name, over, evidence)
		}
	}
}

func healthyFacts() facts {
	f := facts{Options: Options{Duration: 5 * time.Second}, now: time.Now()}
	f.Server, f.Status.Healthy = config.Server{Cluster: &config.Cluster{}}, true
	f.Server.Cluster.Spec.Maintenance.MinSize = 100 << 20
	for _, name := range []string{"a", "b", "c"} {
		f.Status.Members = append(f.Status.Members, status.Row{Name: name, Health: status.Healthy})
		f.members = append(f.members, &memberFacts{
			name: name, id: name, machine: name,
			before: &sample{committed: 100, applied: 99, leaderChanges: 3}, after: &sample{committed: 900, applied: 850, leaderChanges: 3},
		})
		f.hashes = append(f.hashes, etcd.Hash{Sum: 1, Revision: 9})
	}
	f.hashed = f.members
	return f
}

// These are the findings that no test can provoke at will on a real cluster.
func TestJudge(t *testing.T) {
	for want, spoil := range map[string]func(*facts){
		"":                   func(*facts) {},
		"slow_disk_commit b": func(f *facts) { f.members[1].after.commit = observed(0.3) },
		"leader_changes ":    func(f *facts) { f.members[0].after.leaderChanges++; f.members[1].after.leaderChanges++ },
		"failed_proposals c": func(f *facts) { f.members[2].after.failedProposals = 4 },
		"member_lags b":      func(f *facts) { f.members[1].after.applied = 99 },
		"data_differs a":     func(f *facts) { f.hashes[0] = etcd.Hash{} },
		// The odd member is ahead, so the others lack its revision.
		"data_differs c": func(f *facts) { f.hashes[0], f.hashes[1] = etcd.Hash{}, etcd.Hash{} },
		"data_differs ":  func(f *facts) { f.hashes, f.hashed = []etcd.Hash{{Sum: 1}, {Sum: 2}}, f.hashed[:2] },
		"slow_peer a": func(f *facts) {
			// c has just returned.
			f.members[0].roundTrips = map[string]histogram{"b": observed(0.3), "c": observed(5)}
			f.members[2].after.started = f.now.Unix() - 60
		},
		"backup_stale s": func(f *facts) { f.Status.Stores = []status.Store{{Address: "s", Newest: f.now.Add(-3 * day)}} },
	} {
		f := healthyFacts()
		spoil(&f)
		var got string
		for _, finding := range judge(f).Findings {
			got += string(finding.Code) + " " + finding.Subject
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
