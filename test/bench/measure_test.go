package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A series is the same figure from each run.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) String() string {
	return fmt.Sprintf("%.2f s (%.2f to %.2f)", s.median(), slices.Min(s), slices.Max(s))
}

// timed adds the seconds that work takes. What was written earlier is flushed first, or the first fsync would pay for it.
func (s *series) timed(work func()) {
	unix.Sync()
	began := time.Now()
	work()
	*s = append(*s, time.Since(began).Seconds())
}

// run returns the output of a command that must succeed. The commands are all under timeout(1).
func run(b *testing.B, cmd *exec.Cmd) string {
	b.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// readPeak returns the megabytes in a file that time(1) wrote. The figure that this process could get for a child would
// include its own memory.
func readPeak(b *testing.B, file string) float64 {
	b.Helper()
	text, err := os.ReadFile(file)
	must(b, err)
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	must(b, err)
	return kibibytes * 1024 / 1e6
}

// A target is the bound that a figure should keep. Missing it fails nothing.
type target struct {
	atLeast bool
	bound   float64
}

func atMost(bound float64) target  { return target{bound: bound} }
func atLeast(bound float64) target { return target{atLeast: true, bound: bound} }

func (t target) judge(figure float64) string {
	side, verdict := "at most", "met"
	if t.atLeast {
		side = "at least"
	}
	if t.atLeast && figure < t.bound || !t.atLeast && figure > t.bound {
		verdict = "MISSED"
	}
	return fmt.Sprintf("target: %s %g, %s", side, t.bound, verdict)
}

func heading(work string, ours series) {
	fmt.Printf("\n%s: medians and ranges of %d runs\n", work, len(ours))
	beside("etcdform", ours)
}

func beside(name string, s series) { fmt.Printf("  %-22s %s\n", name, s) }

func verdict(figure float64, unit string, t target) {
	fmt.Printf("  => %.2f %s; %s\n", figure, unit, t.judge(figure))
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
