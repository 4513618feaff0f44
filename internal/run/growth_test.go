package run

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcdform/etcdform/internal/config"
)

// largeFiles are configurations that grow with n. In each, the part after the first | is repeated, and # is its number.
var largeFiles = map[string]string{
	"a key on each host":  `|host "h#" {};etcd_key "k#" {;value = 1;on = host["h${#}"];}`,
	"for_each over hosts": `etcd_key "k" {;for_each = {for i in range(N) : "k${i}" => i};value = 1;on = host["h${each.value}"];}|host "h#" {}`,
	"members of a cluster": `etcd_cluster "c" {;member "m" {;for_each = {for i in range(N) : "m${i}" => i};` +
		`client_port = 10000 + each.value;peer_port = 30000 + each.value;};}|`,
	"clusters on a host": `|etcd_cluster "c#" {;member "m#" {;client_port = 10000 + #;peer_port = 30000 + #;};};` +
		`etcd_key "k#" {;cluster = etcd_cluster.c#;value = 1;}`,
	"services on a host": `|etcd_service "s#" {;listen_client_urls = "http://127.0.0.1:${10000 + #}";advertise_client_urls = "http://127.0.0.1:${10000 + #}";` +
		`listen_peer_urls = "http://127.0.0.1:${30000 + #}";initial_advertise_peer_urls = "http://127.0.0.1:${30000 + #}";}`,
}

// validateLarge loads a configuration of size n, and builds its graph.
func validateLarge(t testing.TB, form string, n int) {
	once, repeated, _ := strings.Cut(form, "|")
	lines := []string{strings.ReplaceAll(once, "N", fmt.Sprint(n))}
	for i := range n {
		lines = append(lines, strings.ReplaceAll(repeated, "#", fmt.Sprint(i)))
	}
	text := strings.ReplaceAll(strings.Join(lines, "\n"), ";", "\n")
	c, err := Load(config.Options{FS: fstest.MapFS{"main.hcl": {Data: []byte(text)}}, Paths: []string{"main.hcl"}})
	noError(t, err)
	noError(t, Validate(c, Options{RecordDir: t.TempDir()}))
}

// Allocations stand for work, since they do not depend on the machine's load.
func TestWorkGrowsLinearly(t *testing.T) {
	const small, factor = 101, 9
	for name, form := range largeFiles {
		allocated := func(n int) (bytes, count float64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			validateLarge(t, form, n)
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc), float64(after.Mallocs - before.Mallocs)
		}
		smallBytes, smallCount := allocated(small)
		bytes, count := allocated(small * factor)
		if ratio := max(bytes/smallBytes, count/smallCount); ratio > 1.25*factor {
			t.Errorf("%s: %d times the size allocates %.1f times as much", name, factor, ratio)
		}
	}
}

// BenchmarkGrowth reports the time for 4,001 blocks over that for 1,001. Linear growth gives 4, and quadratic 16.
func BenchmarkGrowth(b *testing.B) {
	for name, form := range largeFiles {
		b.Run(name, func(b *testing.B) {
			var small, large float64
			for b.Loop() {
				start := b.Elapsed()
				validateLarge(b, form, 1001)
				middle := b.Elapsed()
				validateLarge(b, form, 4001)
				small, large = small+(middle-start).Seconds(), large+(b.Elapsed()-middle).Seconds()
			}
			b.ReportMetric(large/small, "ratio")
		})
	}
}
