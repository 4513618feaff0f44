package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func (o *operator) fromMember(name string, args ...string) *result {
	o.t.Helper()
	return o.run("snapshot restore", append(args, "--from-member", name)...)
}

func TestTwoHostsOfThreeAreLost(t *testing.T) {
	t.Parallel()
	c, all := bareHosts(t, 5)
	all[0].name = "a"
	ms, hosts := all[:3], c.lab.Hosts
	c.withStore()
	c.write("timers.hcl", backupBlock(rarely))
	c = c.bootstrap(ms).keeping()
	c.leavesAlone(func() { c.fromMember("a", "--yes").exits(1).advises(advice.Words("needs no rebuild from one member")) })
	// A stopped member, and files that have lost sight of the others, look like the same loss.
	hosts[0].Sh("systemctl stop " + ms[0].unit())
	c.configure(hostBlock(hosts[0]), ms[:1].cluster())
	c.fromMember("a").exits(1).advises(advice.Words("Declare those hosts again")).says(c.peerURL(ms[1]))
	c.declare(ms)
	c.fromMember("a", "--yes").exits(1).says("has a quorum")
	c.isWell()

	// The survivor follows, and has every acknowledged write, since it is needed for the quorum. It may not have heard
	// that the last ones are agreed.
	c.lead(ms, ms[1])
	hosts[2].Crash()
	w := startWriter(t, c.connect(ms[1]))
	rig.Eventually(t, patience, "some writes", func() error {
		n := read(t, w.client, w.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly()).Count
		return unless(n > 20, "%d so far", n)
	})
	before := read(t, w.client, "/").Header.Revision
	hosts[1].Crash()
	w.stop()
	<-w.done
	c.run("status").exits(1).says("--from-member a").advises(advice.Words("the survivor with the newest data"))

	rebuilt := members{ms[0], all[3], all[4]}
	rebuilt[1].name, rebuilt[2].name = ms[1].name, ms[2].name
	c.configure(hostBlocks(slices.Concat(hosts[:1], hosts[3:])), rebuilt.cluster())
	c.fromMember(ms[1].name).exits(1).advises(advice.Words("one of those that have data")).says("have data: a")
	c.follow("The quorum is lost")
	w.client = c.connect(rebuilt...)
	w.finish()
	must(t, unless(c.revision() > before+1_000_000, "the revision has not been raised"))

	step(t, "the lost hosts return", func(t *testing.T) {
		c := c.during(t)
		ids, w := c.consistsOf(rebuilt), startWriter(t, c.connect(rebuilt...))
		hosts[1].Boot()
		hosts[2].Boot()
		// They have a quorum of their own, and keep calling the survivor.
		put(t, c.connect(ms[1:]...), "/stale", "yes")
		c.isWell()
		c.configure(hostBlocks(hosts), rebuilt.cluster())
		pushed := c.push()
		stale := strings.TrimSuffix(strings.TrimPrefix(ms[2].backUp(t), "main+"), ".db")
		c.restoreLatest().exits(1).says("Snapshot "+pushed, "was skipped: member etcd2 on host.h3 belongs to an earlier")
		c.run("snapshot restore", "--id", stale).exits(1).says("the snapshot is of another cluster")
		c.apply().exits(0).says("belongs to an earlier or other cluster").has(mainCluster, "unchanged")
		w.finish()
		equal(t, "members", c.consistsOf(rebuilt), ids)
		equal(t, "/stale", c.value("/stale"), "")
	})
	step(t, "one of them gets its member back", func(t *testing.T) {
		c := c.during(t)
		back := members{ms[1], rebuilt[0], rebuilt[2]}
		c.declare(back)
		var r *result
		c.leavesAlone(func() {
			r = c.apply().exits(1).advises(advice.Words("comes from a later restore")).says("If etcd1 on host.h2 is a member from before")
		})
		c.doAsTold(r)
		c.isWell()
		c.consistsOf(back)
		equal(t, "/stale", c.value("/stale"), "")
	})
	step(t, "the other gets a new member", func(t *testing.T) {
		c := c.during(t)
		c.doAsTold(c.run("status").exits(0))
		c.isWell()
		grown := members{ms[1], rebuilt[0], rebuilt[2], ms[2]}
		grown[3].name = "d"
		c.declare(grown)
		c.isWell()
		c.consistsOf(grown)
	})
	step(t, "the page's command for a damaged member", func(t *testing.T) {
		c, a := c.during(t), rebuilt[0]
		before := memberIDs(t, c.connect(a))[a.name]
		c.follow("A member is damaged")
		c.isWell()
		must(t, unless(memberIDs(t, c.connect(a))[a.name] != before, "member a has kept its ID"))
	})
}

func TestTheBestSurvivor(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 5)
	c := liveOnThisMachine(t, ms).keeping()
	c.lead(ms, ms[1])
	c.killLocal(ms[0])
	put(t, c.connect(ms[1]), "/last", "yes")
	c.killLocal(ms...)
	for _, m := range ms[2:] {
		must(t, os.RemoveAll(c.localData(m)))
	}
	c.leavesAlone(func() {
		c.fromMember("etcd0").exits(1).advises(advice.Words("To keep those writes too")).says("etcd1 .* is further ahead", "--from-member etcd1")
		c.fromMember("etcd1").exits(1).says("did not reach member etcd1", "keys: +2,").hides("further ahead")
	})
	c.typeAsTold(c.apply().exits(1).says("--from-member etcd1"))
	c.isWell()
	equal(t, "/last", c.value("/last"), "yes")
}

func TestARebuildKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	all, o := freeMembers(t, 3), onThisMachine(t)
	c, wal := liveCluster{operator: o}, t.TempDir()
	// With so long a batch, the last writes are only in the log, which has a directory of its own.
	declare := func(ms members) *operator {
		lines := []string{tlsBlock("enabled = false"), set("backend_batch_interval", "1h")}
		for _, m := range ms {
			lines = append(lines, m.block(set("wal_dir", filepath.Join(wal, m.name))))
		}
		return o.configure(block("etcd_cluster", "main", lines...))
	}
	o.crashing = []string{"snapshot restore", "--from-member", "etcd0", "--yes"}
	for name, rebuilt := range map[string]members{"the survivor stays": all[:2], "the survivor leaves": all[2:]} {
		step(t, name, func(t *testing.T) {
			round := 0
			killedAtSteps(t, o.in(t), func(t *testing.T) {
				declare(all).in(t).destroy("--delete-data").exits(0)
				declare(all[:2]).in(t).apply().changed(mainCluster)
				round++
				client := c.during(t).keeping().connect(all[0])
				call(t, func(ctx context.Context) (*clientv3.PutResponse, error) {
					return client.Put(ctx, "/last", fmt.Sprint(round))
				})
				o.in(t).killLocal(all...)
				declare(rebuilt)
				must(t, os.RemoveAll(o.localData(all[1])))
			}, func(t *testing.T) {
				c := c.during(t)
				if r := c.fromMember("etcd0", "--yes"); r.code != 0 {
					// The kill came after the last change.
					r.says("has a quorum")
				}
				c.isWell()
				equal(t, "/last", c.value("/last"), fmt.Sprint(round))
			})
		})
	}
}

func TestASurvivorInAContainer(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2, rig.WithDocker)
	ms, docker := membersAcross(lab.Hosts), `service_manager = "docker"`+"\n"+image(lab.Registry().Repo(), rig.V36)
	c := liveInLab(t, lab, ms, docker).keeping()
	c.withStore()
	c.push()
	c.ctl("put", "/last", "yes").exits(0)
	lab.Hosts[1].Crash()
	c.configure(hostBlock(lab.Hosts[0]), ms[:1].cluster(docker))
	c.fromMember(ms[0].name, "--yes").exits(0).hides("cannot be read")
	c.isWell()
	equal(t, "/last", c.value("/last"), "yes")
}
