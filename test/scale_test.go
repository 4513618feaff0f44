package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// A cost is what etcdform itself took, without the server, to write keys and then to find them unchanged.
type cost struct {
	wall, cpu time.Duration
	peakMB    float64
}

// BenchmarkScale reports the cost of 100,000 keys, and its ratio to that of 10,000. The targets are ratios of at most
// 12 and a peak under 1 GB. On a busy machine only the CPU time means much.
func BenchmarkScale(b *testing.B) {
	const all = `jsondecode(file("keys.json"))`
	for _, form := range []struct {
		name  string
		block func(members) string
	}{
		{"prefix", func(ms members) string { return ms.prefix("/k/", "values = "+all, "prune = true") }},
		{"for_each", func(ms members) string {
			return ms.key("k", "for_each = "+all, `key = "/k/${each.key}"`, "value = each.value")
		}},
	} {
		b.Run(form.name, func(b *testing.B) {
			var small, large cost
			for b.Loop() {
				small, large = costOfKeys(b, 10_000, form.block), costOfKeys(b, 100_000, form.block)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(large.wall.Seconds(), "wall-s")
			b.ReportMetric(large.cpu.Seconds(), "cpu-s")
			b.ReportMetric(large.peakMB, "peak-MB")
			b.ReportMetric(large.wall.Seconds()/small.wall.Seconds(), "wall-ratio")
			b.ReportMetric(large.cpu.Seconds()/small.cpu.Seconds(), "cpu-ratio")
			b.ReportMetric(large.peakMB/small.peakMB, "peak-ratio")
		})
	}
}

// costOfKeys applies n keys twice to a new member, whose start is not counted.
func costOfKeys(b *testing.B, n int, keys func(members) string) (total cost) {
	b.Helper()
	dir, ports := b.TempDir(), rig.FreePorts(b, 2)
	root, ms := filepath.Join(dir, "root"), members{{"etcd0", "127.0.0.1", ports[0], ports[1], nil}}
	defer killUnder(b, root)
	apply := func(configuration, want string) cost {
		must(b, os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(configuration), 0o644))
		cmd := exec.Command(rig.Etcdform(b), "apply", dir, "--root", root)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		began := time.Now()
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			b.Fatalf("%s: %v, want %q:\n%s", cmd, err, want, out)
		}
		state := cmd.ProcessState
		return cost{time.Since(began), state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6}
	}
	must(b, os.WriteFile(filepath.Join(dir, "keys.json"), []byte(numberedKeys(b, n)), 0o644))
	apply(ms.services(), "Apply complete")
	for _, want := range []string{"Apply complete", "No changes"} {
		run := apply(ms.services()+keys(ms), want)
		b.Logf("%d keys, %s: %s", n, want, run)
		total = cost{total.wall + run.wall, total.cpu + run.cpu, max(total.peakMB, run.peakMB)}
	}
	return total
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f s, %.2f s of CPU, %.0f MB", c.wall.Seconds(), c.cpu.Seconds(), c.peakMB)
}
