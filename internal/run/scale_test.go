package run

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
)

const manyKeys = 100_000

func eachFormOfManyKeys(b *testing.B, run func(*testing.B, config.Options)) {
	var pairs []string
	for i := range manyKeys {
		pairs = append(pairs, fmt.Sprintf(`"key-%06d": "value-%[1]d"`, i))
	}
	document := "{" + strings.Join(pairs, ",\n") + "}"
	prefix := func(values string) string { return "etcd_prefix \"/p/\" {\n values = " + values + "\n}" }
	for _, form := range [][2]string{
		{"range", prefix(fmt.Sprintf(`{ for i in range(%d) : "key-${i}" => "value-${i}" }`, manyKeys))},
		{"format", prefix(fmt.Sprintf(`{ for i in range(%d) : format("key-%%06d", i) => "value" }`, manyKeys))},
		{"json", prefix(`jsondecode(file("keys.json"))`)},
		{"literal", prefix(document)},
		{"for_each", "etcd_key \"k\" {\n for_each = jsondecode(file(\"keys.json\"))\n key = \"/p/${each.key}\"\n value = each.value\n}"},
	} {
		files := fstest.MapFS{"main.hcl": {Data: []byte(form[1])}, "keys.json": {Data: []byte(document)}}
		b.Run(form[0], func(b *testing.B) { run(b, config.Options{FS: files, Paths: []string{"main.hcl"}}) })
	}
}

// measure also reports CPU time, which unlike the clock holds on a busy machine.
func measure(b *testing.B, work func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		noError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	runtime.GC()
	before := used()
	for b.Loop() {
		work()
	}
	b.ReportMetric(float64((used()-before).Milliseconds())/float64(b.N), "cpu-ms/op")
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func BenchmarkLoad(b *testing.B) {
	eachFormOfManyKeys(b, func(b *testing.B, o config.Options) {
		measure(b, func() {
			_, err := Load(o)
			noError(b, err)
		})
	})
}

// BenchmarkRecord is the record's share of a first apply, and of one that changes nothing.
func BenchmarkRecord(b *testing.B) {
	eachFormOfManyKeys(b, func(b *testing.B, o config.Options) {
		c, err := Load(o)
		noError(b, err)
		dir := b.TempDir()
		b.Run("first", func(b *testing.B) { measure(b, func() { recordApply(b, c, b.TempDir()) }) })
		recordApply(b, c, dir)
		b.Run("again", func(b *testing.B) { measure(b, func() { recordApply(b, c, dir) }) })
	})
}

// recordApply records that every block has been applied, and touches no host.
func recordApply(t testing.TB, c *config.Config, dir string) {
	t.Helper()
	r, err := open(c, Options{RecordDir: dir}, Apply())
	noError(t, err)
	defer r.close()
	_, err = r.lockRecord(t.Context())
	noError(t, err)
	noError(t, r.readRecord(t.Context()))
	result := &engine.Result{Outcomes: make([]engine.Outcome, len(c.Blocks))}
	for i, block := range c.Blocks {
		result.Outcomes[i] = engine.Outcome{Address: block.Address, Status: engine.Unchanged}
	}
	noError(t, r.writeRecord(t.Context(), result))
}
