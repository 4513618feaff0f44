package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// BenchmarkRotation takes turns between a changed setting and a rotation of the CAs, on one cluster.
func BenchmarkRotation(b *testing.B) {
	a := newArena(b, 3)
	files := func(setting, generation int) string {
		lines := fmt.Sprintf("max_txn_ops = %d\n  tls { ca_generation = %d }", 128+setting, 1+generation)
		return strings.Replace(a.hcl(cluster{version: rig.V36, keys: firstKeys, tls: true}), "tls { enabled = true }", lines, 1)
	}
	starts := func() (n int) {
		for _, h := range a.Hosts {
			n += strings.Count(h.Sh("journalctl -o cat -u 'etcd-*' _PID=1"), "Started ")
		}
		return n
	}
	a.etcdform(new(series), files(0, 0), changed)
	var roll, rotation series
	for round := 1; b.Loop(); round++ {
		a.etcdform(&roll, files(round, round-1), "its settings changed")
		before := starts()
		a.etcdform(&rotation, files(round, round), "ends the rotation")
		if restarts := starts() - before; restarts != 2*len(a.Hosts) {
			b.Fatalf("the rotation made %d restarts", restarts)
		}
	}
	heading("Rotation of the CAs, with two restarts of each member", rotation)
	beside("a plain roll", roll)
	verdict(rotation.median()/roll.median(), "times as long", atMost(2.5))
}
