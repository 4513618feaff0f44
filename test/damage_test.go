package test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestDamagedMembers(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	ms := membersAt(h, 5)
	c := liveInLab(t, lab, ms).keeping()
	m := ms[4]
	v := victim{host: h, unit: m.unit(), dataDir: m.dataDir()}
	replaced := func(c liveCluster, cause string) {
		c.t.Helper()
		rig.Eventually(c.t, patience, "the member to crash", func() error { return unless(m.property("NRestarts") != "0", "it runs") })
		status := c.run("status", "--json").exits(1).says("damaged or out of date", cause, "etcdform member replace --name "+m.name)
		equal(c.t, "health", status.health()[m.name], "unhealthy")
		c.plan().says("damaged or out of date", "etcdform member replace --name "+m.name)
		c.typeAsTold(c.apply().exits(1).advises(advice.Words("To replace this one")).says(cause))
		c.isWell()
	}
	v.sh("cp -a member /srv/first")

	c.edit("a damaged log holds up no other member", ms, func(t *testing.T, c liveCluster) {
		v.sh(damageARecord)
		c.declare(ms, "max_txn_ops = 200").apply().exits(1)
		running := c.runningWith("--max-txn-ops=200")
		delete(running, m.name)
		equal(t, "other members with the setting", len(running), 4)
		replaced(c, "wal|proto")
	})

	c.edit("a damaged database", ms, func(_ *testing.T, c liveCluster) {
		v.sh("dd if=/dev/zero of=member/snap/db bs=4096 count=2 conv=notrunc")
		replaced(c, "invalid database|open database")
	})

	c.edit("an old image of the disk", ms, func(t *testing.T, c liveCluster) {
		// Only the leader that has seen the newer log can tell.
		c.lead(ms, ms[0])
		v.sh("cp -a member /srv/second")
		put(t, c.connect(m), "/newer", "yes")
		v.sh("rm -r member; mv /srv/second member")
		replaced(c, "tocommit")
	})

	c.edit("the disk from before it was replaced", ms, func(_ *testing.T, c liveCluster) {
		v.sh("rm -r member; mv /srv/first member")
		c.run("status").exits(1).says("not a member of the cluster")
		c.isWell()
	})

	c.edit("a learner that has not started", ms, func(t *testing.T, c liveCluster) {
		v.sh("mv member /srv/third")
		c.run("status").exits(1).advises(advice.Words("mount its disk, or see"))
		v.sh("mv /srv/third member")
		c.isWell()

		v.sh("rm -r member")
		c.declare(ms[:4], "max_txn_ops = 200", m.block(exitsAtOnce)).apply().exits(1)
		c.run("status").exits(1).advises(advice.Words("has not joined yet")).hides("has run before")
		c.declare(ms, "max_txn_ops = 200")
		c.isWell()
	})
}

func TestTroubleOnThisMachine(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveOnThisMachine(t, ms).keeping()

	step(t, "a killed member is not blamed on its last warning", func(t *testing.T) {
		c := c.during(t)
		c.killMember(ms[0])
		c.run("status").exits(1).says("as after a kill")
		c.apply().changed(mainCluster)
	})

	step(t, "a member runs and does not serve", func(t *testing.T) {
		c := c.during(t)
		c.lead(ms, ms[0])
		must(t, syscall.Kill(c.running()[ms[2].name].pid, syscall.SIGSTOP))
		c.typeAsTold(c.apply().exits(1).advises(advice.Words("If it stays so, replace it")))
		c.isWell()
	})

	step(t, "a member that cannot start holds up no other", func(t *testing.T) {
		c := c.during(t)
		for _, m := range ms {
			c.killMember(m)
		}
		taken, err := net.Listen("tcp", fmt.Sprintf("%s:%d", ms[0].ip, ms[0].peerPort))
		must(t, err)
		c.plan().exits(1).says("etcd0.* is in use by").clusterSteps("start etcd1 on this machine, etcd2")
		c.apply().exits(1).says("etcd0.* is in use by")
		equal(t, keptKey, c.value(keptKey), "yes")
		must(t, taken.Close())
		c.isWell()
	})

	step(t, "two of three are damaged", func(t *testing.T) {
		c := c.during(t)
		for _, m := range ms[1:] {
			c.killMember(m)
			must(t, os.WriteFile(c.dataFiles(m.name + "/member/snap/db")[0], bytes.Repeat([]byte("damage"), 10_000), 0o600))
		}
		c.apply().exits(1).says("too few for a quorum")
		c.plan().says("too few for a quorum")
		c.typeAsTold(c.run("status").exits(1).says("too few for a quorum"))
		c.isWell()
	})
}

func TestAnOnlyMemberWhoseDataIsGone(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 1)
	c = c.bootstrap(ms).keeping()
	ms[0].host.Sh("rm -r " + ms[0].dataDir() + "/member/wal")
	c.run("status").exits(1).advises(advice.Words("is gone: save a snapshot now"))
	c.save(c.dir + "/now.db").exits(0)
	c.typeAsTold(c.apply().exits(1).advises(advice.Words("which is newer than any backup")).says("only member"))
	c.isWell()
}
