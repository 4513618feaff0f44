package test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// A soakFault returns what heals it.
type soakFault struct {
	name   string
	strike func() (heal func())
}

func soakFaults(c liveCluster, ms members, s3 *rig.S3, random *rand.Rand) []soakFault {
	some := func() *rig.Host { return ms[random.IntN(len(ms))].host }
	block := func(verdict string) func() {
		address, err := url.Parse(s3.URL)
		must(c.t, err)
		nft := func(rules string) { must(c.t, c.lab.Command("nft", rules).Run()) }
		nft(fmt.Sprintf("table inet store { chain in { type filter hook input priority 0; tcp dport %s %s; }; }", address.Port(), verdict))
		return func() { nft("delete table inet store") }
	}
	return []soakFault{
		{"power cut", func() func() {
			h := some()
			h.Crash()
			return h.Boot
		}},
		{"power cut of every host", func() func() {
			for _, m := range ms {
				m.host.Crash()
			}
			return func() {
				for _, m := range ms {
					m.host.Boot()
				}
			}
		}},
		{"a host is silent", func() func() {
			h := some()
			h.Silence()
			return h.Unsilence
		}},
		{"the leader is cut off from its peers", func() func() {
			return firewall(c.leaderOf(ms).host, "tcp dport 2380 drop;", "tcp dport 2380 drop;")
		}},
		{"watch is cut off from every host", func() func() {
			return firewallAll(c.lab.Hosts, "tcp dport 22 drop;")
		}},
		{"the store refuses", func() func() { return block("reject with tcp reset") }},
		{"the store is silent", func() func() { return block("drop") }},
	}
}

// A footprint is the least that a watch has held in a few seconds, which leaves out the runs that were under way.
type footprint struct{ goroutines, descriptors, heapMB, residentMB float64 }

func (w *watcher) footprint() footprint {
	least := footprint{1e9, 1e9, 1e9, 1e9}
	for range 40 {
		least = footprint{
			min(least.goroutines, w.metric("go_goroutines")), min(least.descriptors, w.metric("process_open_fds")),
			min(least.heapMB, w.metric("go_memstats_heap_alloc_bytes")/1e6), min(least.residentMB, w.metric("process_resident_memory_bytes")/1e6),
		}
		time.Sleep(150 * time.Millisecond)
	}
	return least
}

// ETCDFORM_TEST_SOAK is for how long. Without it, three of the faults strike.
func TestWatchOutlastsFaults(t *testing.T) {
	t.Parallel()
	length, err := time.ParseDuration(cmp.Or(os.Getenv("ETCDFORM_TEST_SOAK"), "0s"))
	must(t, err)
	c, ms := bareHosts(t, 3)
	s3, random := c.lab.StartS3(t), testRandom(t)
	c.write("more.hcl", greeting("hello")+onS3(s3).block("offsite", continuous, set("interval", "1m"), c.newKey("backup.key")))
	c = c.bootstrap(ms)
	w, client := c.watch("--interval", "4s"), c.connect(ms...)
	writer := startWriter(t, client)
	writer.outage = 2 * time.Minute
	recovers := func() {
		t.Helper()
		put(t, client, "/greeting", "changed")
		c.greets("hello")
		w.stores(read(t, client, "/").Header.Revision)
		w.shows("etcdform_cluster_healthy", 1)
		w.shows("etcdform_task_failing", 0)
	}
	recovers()
	footprints, began := []footprint{w.footprint()}, time.Now()
	t.Logf("at the start: %+v", footprints[0])

	var faults []soakFault
	for len(footprints) <= 3 || time.Since(began) < length {
		if len(faults) == 0 {
			faults = soakFaults(c, ms, s3, random)
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		fault, lasts := faults[0], time.Duration(8+random.IntN(25))*time.Second
		heal := fault.strike()
		time.Sleep(lasts)
		heal()
		healed := time.Now()
		recovers()
		took := time.Since(healed).Round(time.Second)
		faults, footprints = faults[1:], append(footprints, w.footprint())
		t.Logf("%s: %s for %s, recovered in %s: %+v", time.Since(began).Round(time.Second), fault.name, lasts, took, footprints[len(footprints)-1])
	}

	// A connection to another member holds a little more or less. A leak would add at least one for each fault.
	first, last := footprints[:1+len(footprints)/3], footprints[len(footprints)-1-len(footprints)/3:]
	for what, of := range map[string]func(footprint) float64{
		"goroutines": func(f footprint) float64 { return f.goroutines }, "descriptors": func(f footprint) float64 { return f.descriptors },
		"the heap's megabytes": func(f footprint) float64 { return f.heapMB },
	} {
		by := func(a, b footprint) int { return cmp.Compare(of(a), of(b)) }
		before, after := of(slices.MaxFunc(first, by)), of(slices.MinFunc(last, by))
		must(t, unless(after <= before+2, "%s grew from %g to %g", what, before, after))
	}
	writer.finish()
	revision := c.revision()
	w.stop()
	equal(t, "the end of the only span", c.onlySpan().ToRevision, revision)
	restored := c.run("ctl", append(c.withKey("--id", slices.Min(c.provenIDs()), "--revision", fmt.Sprint(revision)), "--", "get", "", "--prefix")...).exits(0)
	equal(t, "the keys, from the oldest backup and the log", strings.Split(restored.stdout, "\n"),
		strings.Split(c.ctl("get", "", "--prefix").exits(0).stdout, "\n"))
}
