package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// A runningWatch has the default interval, and writes the change log to S3.
type runningWatch struct {
	*backupArena
	stop func()
}

const watchAddress = "127.0.0.1:9379"

func (a *backupArena) watch() runningWatch {
	files, err := os.ReadFile(a.file("main.hcl"))
	must(a.b, err)
	must(a.b, os.WriteFile(a.file("watch.hcl"), []byte(strings.Replace(string(files), "keep {", "continuous = true\nkeep {", 1)), 0o600))
	cmd := a.command(rig.Etcdform(a.b), "watch", a.file("watch.hcl"), "--listen", watchAddress)
	must(a.b, cmd.Start())
	w := runningWatch{a, sync.OnceFunc(func() {
		must(a.b, cmd.Process.Signal(syscall.SIGTERM))
		must(a.b, cmd.Wait())
	})}
	a.b.Cleanup(w.stop)
	w.awaitLog()
	return w
}

// metric is zero until the watch has it.
func (w runningWatch) metric(name string) float64 {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: w.Dial, DisableKeepAlives: true}}
	answer, err := client.Get("http://" + watchAddress + "/metrics")
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(w.b, err)
	found := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)$`).FindSubmatch(text)
	if found == nil {
		return 0
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	must(w.b, err)
	return value
}

func (w runningWatch) awaitLog() {
	now, err := w.client.Get(w.b.Context(), "/")
	must(w.b, err)
	rig.Eventually(w.b, 5*time.Minute, "the change log", func() error {
		if stored := w.metric("etcdform_change_log_revision"); stored < float64(now.Header.Revision) {
			return fmt.Errorf("it is at revision %g of %d", stored, now.Header.Revision)
		}
		return nil
	})
}

// BenchmarkIdleWatch scrapes as Prometheus would.
func BenchmarkIdleWatch(b *testing.B) {
	runsOf(b) // one run is enough
	w := newBackupArena(b).watch()
	const scrapes, period = 20, 15 * time.Second
	var memory float64
	used, began := w.metric("process_cpu_seconds_total"), time.Now()
	for range scrapes {
		time.Sleep(period)
		memory = max(memory, w.metric("process_resident_memory_bytes")/1e6)
	}
	fmt.Printf("\nAn idle watch of three hosts, for %s\n", scrapes*period)
	verdict(memory, "MB resident at most", atMost(80))
	verdict(100*(w.metric("process_cpu_seconds_total")-used)/time.Since(began).Seconds(), "% of a core", atMost(1))
}

// flood writes as fast as the cluster takes it, and returns the writes per second.
func (a *backupArena) flood(valueSize int) float64 {
	const clients, length = 64, 30 * time.Second
	ctx, cancel := context.WithTimeout(a.b.Context(), length)
	defer cancel()
	noise := make([]byte, 1<<20)
	_, _ = a.random.Read(noise) // never fails
	var writes atomic.Int64
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for ctx.Err() == nil {
				n := int(writes.Load())
				if _, err := a.client.Put(ctx, fmt.Sprint("/flood/", n%10_000), string(noise[n*valueSize%(len(noise)-valueSize):][:valueSize])); err == nil {
					writes.Add(1)
				}
			}
		})
	}
	all.Wait()
	return float64(writes.Load()) / length.Seconds()
}

// compact keeps the database from growing from one run to the next.
func (a *backupArena) compact() {
	now, err := a.client.Get(a.b.Context(), "/")
	must(a.b, err)
	_, err = a.client.Compact(a.b.Context(), now.Header.Revision, clientv3.WithCompactPhysical())
	must(a.b, err)
}

func BenchmarkChangeLog(b *testing.B) {
	a, runs := newBackupArena(b), runsOf(b)
	for _, valueSize := range []int{256, 4096} {
		var bare, logged series
		var lag, memory float64
		for range runs {
			bare = append(bare, a.flood(valueSize))
			a.compact()
			w, rate := a.watch(), make(chan float64)
			go func() { rate <- a.flood(valueSize) }()
			for flooding := true; flooding; {
				select {
				case writes := <-rate:
					logged, flooding = append(logged, writes), false
				case <-time.After(500 * time.Millisecond):
					lag, memory = max(lag, w.metric("etcdform_change_log_age_seconds")), max(memory, w.metric("process_resident_memory_bytes")/1e6)
				}
			}
			w.awaitLog()
			if gaps := w.metric("etcdform_change_log_gaps_total"); gaps > 1 {
				b.Fatalf("the log has %g gaps, and only the compaction before its start may make one", gaps)
			}
			w.stop()
			a.compact()
		}
		fmt.Printf("\nThe change log under random values of %d bytes, medians of %d runs\n", valueSize, runs)
		fmt.Printf("  writes a second: %.0f alone, %.0f beside watch (%.2f times), which took %.0f MB at most\n",
			bare.median(), logged.median(), logged.median()/bare.median(), memory)
		verdict(lag, "s behind at most", atMost(10))
	}
}
