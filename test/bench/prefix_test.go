package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/test/rig"
)

const (
	prefix     = "/bulk/"
	prefixKeys = 100_000
)

// BenchmarkPrefix times a whole apply, from reading the files and logging in to the hosts, against a client that has
// the values in memory and reaches the member directly. Each writes to a new cluster.
func BenchmarkPrefix(b *testing.B) {
	a := newArena(b, 3)
	values := map[string]string{}
	for i := range prefixKeys {
		values[fmt.Sprintf("key%06d", i)] = fmt.Sprint("value", i)
	}
	text, err := json.Marshal(values)
	must(b, err)
	file := filepath.Join(b.TempDir(), "values.json")
	must(b, os.WriteFile(file, text, 0o644))
	empty := a.hcl(cluster{version: rig.V36})
	full := fmt.Sprintf("%setcd_prefix %q {\n  cluster = etcd_cluster.c0\n  values = jsondecode(file(%q))\n}\n", empty, prefix, file)

	var ours, guarded, blind, peak series
	for b.Loop() {
		for _, write := range []func(){
			func() { peak = append(peak, a.etcdform(&ours, full, changed)) },
			func() { a.bareClient(&guarded, values, true) },
			func() { a.bareClient(&blind, values, false) },
		} {
			a.reset()
			a.etcdform(new(series), empty, changed)
			write()
			a.holds(rig.V36, prefix, prefixKeys)
		}
	}
	heading("100,000 keys as an etcd_prefix", ours)
	beside("bare client", guarded)
	beside("without comparisons", blind)
	verdict(ours.median()/guarded.median(), fmt.Sprintf("times the bare client, in %.0f MB", slices.Max(peak)), atMost(1.2))
}

// bareClient sends the transactions that etcdform does, as many at once, to the leader. Unless guarded, they leave out
// the comparisons that notice another writer.
func (a *arena) bareClient(s *series, values map[string]string, guarded bool) {
	a.b.Helper()
	ctx, cancel := context.WithTimeout(a.b.Context(), 10*time.Minute)
	defer cancel()
	client := a.leader(ctx)
	defer client.Close()
	names := slices.Sorted(maps.Keys(values))
	s.timed(func() {
		var group errgroup.Group
		group.SetLimit(keyspace.InFlight)
		for batch := range slices.Chunk(names, keyspace.Limits{}.OrDefaults().TxnOps) {
			group.Go(func() error {
				var guards []clientv3.Cmp
				var puts []clientv3.Op
				for _, name := range batch {
					if guarded {
						guards = append(guards, clientv3.Compare(clientv3.ModRevision(prefix+name), "=", 0))
					}
					puts = append(puts, clientv3.OpPut(prefix+name, values[name]))
				}
				_, err := client.Txn(ctx).If(guards...).Then(puts...).Commit()
				return err
			})
		}
		must(a.b, group.Wait())
	})
}

func (a *arena) leader(ctx context.Context) *clientv3.Client {
	a.b.Helper()
	for _, h := range a.Hosts {
		client := a.EtcdClient(a.b, nil, clientURL(h))
		status, err := client.Status(ctx, clientURL(h))
		must(a.b, err)
		if status.Leader == status.Header.MemberId {
			return client
		}
		client.Close()
	}
	a.b.Fatal("the cluster has no leader")
	return nil
}
