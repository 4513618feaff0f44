package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// BenchmarkPause upgrades a cluster while a client writes to it.
func BenchmarkPause(b *testing.B) {
	a := newArena(b, 3)
	var ours, ansible series
	for b.Loop() {
		a.reset()
		c := cluster{version: rig.V36, keys: firstKeys}
		a.etcdform(new(series), a.hcl(c), changed)
		c.version = rig.V37
		ours = append(ours, a.longestPause(func() { a.etcdform(new(series), a.hcl(c), "snapshot") }))
		a.holds(rig.V37, "/config/", firstKeys)

		a.reset()
		a.ansible(new(series), rig.V36, firstKeys)
		ansible = append(ansible, a.longestPause(func() { a.ansible(new(series), rig.V37, firstKeys) }))
		a.holds(rig.V37, "/config/", firstKeys)
	}
	heading("Longest pause of a retrying writer in a rolling upgrade", ours)
	beside("Ansible", ansible)
	verdict(ours.median()/ansible.median(), "times Ansible's", atMost(1))
	verdict(slices.Max(ours)/slices.Max(ansible), "times Ansible's in the worst run of each", atMost(1))
}

// longestPause returns the most seconds between two acknowledged writes during work. The writer knows all members, and tries
// again when an attempt fails or takes a second.
func (a *arena) longestPause(work func()) float64 {
	const period, attempt = 10 * time.Millisecond, time.Second
	client := a.EtcdClient(a.b, nil, clientURL(a.Hosts[0]), clientURL(a.Hosts[1]), clientURL(a.Hosts[2]))
	defer client.Close()
	write := func() error {
		ctx, cancel := context.WithTimeout(a.b.Context(), attempt)
		defer cancel()
		_, err := client.Put(ctx, "/writer", fmt.Sprint(time.Now().UnixNano()))
		return err
	}
	rig.Eventually(a.b, time.Minute, "the first write", write)
	working, stop := context.WithCancel(a.b.Context())
	defer stop()
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for last := time.Now(); working.Err() == nil; time.Sleep(period) {
			err := write()
			longest = max(longest, time.Since(last))
			if err == nil {
				last = time.Now()
			}
		}
		result <- longest
	}()
	work()
	stop()
	return (<-result).Seconds()
}
