package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	firstKeys, moreKeys = 20, 200
	roundTrip           = 50 * time.Millisecond
)

// life is what one tool takes for each thing that happens to a cluster.
type life struct{ bootstrap, nothing, addKeys, upgrade series }

// BenchmarkThreeHosts gives each contender the same hosts in turn, with new disks.
func BenchmarkThreeHosts(b *testing.B) {
	a := newArena(b, 3)
	var ours, ansible life
	var floor, secure, distant, peak series
	for b.Loop() {
		a.reset()
		a.floor(&floor)
		a.holds(rig.V36, "/floor", 1)

		a.reset()
		c := cluster{version: rig.V36, keys: firstKeys, tls: true}
		a.etcdform(&secure, a.hcl(c), changed)
		a.etcdform(new(series), a.hcl(c), unchanged)

		a.reset()
		c.tls = false
		a.etcdform(&ours.bootstrap, a.hcl(c), changed)
		a.holds(rig.V36, "/config/", firstKeys)
		peak = append(peak, a.etcdform(&ours.nothing, a.hcl(c), unchanged))
		near := a.Delay(roundTrip)
		a.etcdform(&distant, a.hcl(c), unchanged)
		near()
		c.keys = moreKeys
		a.etcdform(&ours.addKeys, a.hcl(c), changed)
		a.holds(rig.V36, "/config/", moreKeys)
		c.version = rig.V37
		a.etcdform(&ours.upgrade, a.hcl(c), "snapshot")
		a.holds(rig.V37, "/config/", moreKeys)

		a.reset()
		a.ansible(&ansible.bootstrap, rig.V36, firstKeys)
		a.holds(rig.V36, "/config/", firstKeys)
		a.ansible(&ansible.nothing, rig.V36, firstKeys)
		a.ansible(&ansible.addKeys, rig.V36, moreKeys)
		a.holds(rig.V36, "/config/", moreKeys)
		a.ansible(&ansible.upgrade, rig.V37, moreKeys)
		a.holds(rig.V37, "/config/", moreKeys)
	}

	heading("Bootstrap, empty cache", ours.bootstrap)
	beside("etcdform with TLS", secure)
	beside("floor.sh", floor)
	beside("Ansible", ansible.bootstrap)
	verdict(ours.bootstrap.median()/floor.median(), "times the floor", atMost(1.15))
	verdict(secure.median()/floor.median(), "times the floor with TLS", atMost(1.3))

	faster("Nothing to change", ours.nothing, ansible.nothing, 12)
	verdict(slices.Max(peak), "MB at the highest peak", atMost(64))
	faster(fmt.Sprintf("Add %d keys", moreKeys-firstKeys), ours.addKeys, ansible.addKeys, 12)
	faster("Rolling upgrade to "+rig.V37, ours.upgrade, ansible.upgrade, 1.8)

	heading(fmt.Sprintf("Nothing to change, %s round trip", roundTrip), distant)
	beside("with no delay", ours.nothing)
	extra := distant.median() - ours.nothing.median()
	verdict(extra/roundTrip.Seconds(), fmt.Sprintf("round trips, or %.2f s longer", extra), atMost(20))
}

func faster(work string, ours, ansible series, times float64) {
	heading(work, ours)
	beside("Ansible", ansible)
	verdict(ansible.median()/ours.median(), "times faster", atLeast(times))
}

// BenchmarkThirtyHosts applies one cluster and all ten in turn. Here idle members take their share of the same cores,
// as on real hosts they would not, so one cluster is also timed before the others exist.
func BenchmarkThirtyHosts(b *testing.B) {
	const clusters = 10
	a := newArena(b, 3*clusters)
	var alone, one, all, peak series
	first := a.hcl(cluster{version: rig.V36, keys: firstKeys})
	a.etcdform(new(series), first, changed)
	for range 9 {
		a.etcdform(&alone, first, unchanged)
	}
	every := first
	for n := 1; n < clusters; n++ {
		every += a.hcl(cluster{number: n, version: rig.V36, keys: firstKeys})
	}
	// Each configuration has a record of its own.
	homes := [...]string{a.home, b.TempDir()}
	a.home = homes[1]
	a.etcdform(new(series), every, changed)
	for b.Loop() {
		a.home = homes[0]
		a.etcdform(&one, first, unchanged)
		a.home = homes[1]
		peak = append(peak, a.etcdform(&all, every, unchanged))
	}
	heading("Nothing to change, ten clusters on 30 hosts", all)
	beside("one of the ten", one)
	beside("one, with no others", alone)
	verdict(all.median()/one.median(), fmt.Sprintf("times one of the ten, in %.0f MB", slices.Max(peak)), atMost(10))
	verdict(all.median()/alone.median(), "times one with no others", atMost(10))
}
