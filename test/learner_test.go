package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// moveBehindAFirewall moves the last member to a host whose peer port is blocked, which leaves a learner. It returns the
// members with another peer port for that one.
func (c liveCluster) moveBehindAFirewall(ms members, to *rig.Host, lines ...string) members {
	c.t.Helper()
	moved := slices.Clone(ms)
	last := &moved[len(moved)-1]
	last.host, last.ip = to, to.Address
	firewall(to, "tcp dport 2380 drop", "")
	c.declare(moved, lines...).apply().exits(1).says("cannot reach .*peer port")
	last.peerPort = 2480
	return moved
}

func TestALearnerIsNeverUpdated(t *testing.T) {
	t.Parallel()
	c, all := bareHosts(t, 2)
	version := fromMirror(c.mirror(), rig.V36)
	c = c.bootstrap(all[:1], version).keeping()
	moved := c.moveBehindAFirewall(all[:1], all[1].host, version)
	c.run("status").exits(1).advises(advice.Words("still a learner, with no vote"))
	c.declare(moved, version).apply().changed(mainCluster).says("a learner whose peer URL changes").hides("lost its data")
	c.votesAfterRestart(moved)
	c.isWell()
}

// With no write after the removal, only etcdform's own entry can have made it last.
func TestTheLastMemberCrashesAfterARemoval(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 2)
	version := fromMirror(c.mirror(), rig.V36)
	c = c.bootstrap(ms, version).keeping()
	c.declare(ms[:1], version).apply().changed(mainCluster)
	c.votesAfterRestart(ms[:1])

	step(t, "after a removal by the release", func(t *testing.T) {
		c := c.during(t)
		c.declare(ms, version).apply().changed(mainCluster)
		c.released().declare(ms[:1], version).apply().changed(mainCluster)
		ms[:1].crashAndStart()
		awaitScript(t, ms[0].host, "an election", "journalctl _SYSTEMD_INVOCATION_ID="+ms[0].property("InvocationID")+" | grep 'Vote request'")
		c.typeAsTold(c.apply().exits(1).says("waits for the vote of a member that was removed"))
		c.isWell()
	})
}

// harmedCluster is one whose last member the release has updated as a learner, and then promoted.
func harmedCluster(t *testing.T, size int, lines ...string) (c liveCluster, before, after members) {
	c, all := bareHosts(t, size+1)
	lines = append(lines, fromMirror(c.mirror(), rig.V36))
	old := c.released().bootstrap(all[:size], lines...).keeping()
	after = old.moveBehindAFirewall(all[:size], all[size].host, lines...)
	old.declare(after, lines...).apply().changed(mainCluster)
	c.tls = old.tls
	return c, all[:size], after
}

func TestAnOnlyMemberThatWouldNotStartAgain(t *testing.T) {
	t.Parallel()
	c, before, ms := harmedCluster(t, 1)
	c.run("status").exits(1).advises(advice.Words("apply repairs this with no restart"))
	c.plan().says("may never start again").changed(mainCluster)
	pids := ms.pids()
	c.isWell()
	equal(t, "processes", ms.pids(), pids)
	c.votesAfterRestart(ms)

	step(t, "the release's uninstalled member proves that the cluster exists", func(t *testing.T) {
		overSSH(t, c.lab, "root").configure(hostBlock(before[0].host), before.cluster()).refuses("has moved to other hosts")
	})
}

func TestAnOnlyMemberThatDoesNotStartAgain(t *testing.T) {
	t.Parallel()
	c, _, ms := harmedCluster(t, 1)
	ms[0].host.Sh("systemctl restart " + ms[0].unit() + " || true")
	c.run("status").exits(1).says("while it was a learner", "removed all voters", "snapshot save")
	c.plan().says("while it was a learner", "snapshot save")
	c.typeAsTold(c.apply().exits(1).advises(advice.Words("No member can start on its data")))
	c.isWell()
	c.votesAfterRestart(ms)
}

func TestAVoterWithoutAVoteIsReplaced(t *testing.T) {
	t.Parallel()
	const snapshotCount = 300
	c, _, ms := harmedCluster(t, 3, fmt.Sprint("snapshot_count = ", snapshotCount))
	ids := c.consistsOf(ms)
	noticed := func(t *testing.T) {
		equal(t, "health", c.in(t).run("status", "--json").exits(1).advises(advice.Words("apply replaces it")).health(),
			map[string]string{"etcd0": "healthy", "etcd1": "healthy", "etcd2": "unhealthy"})
	}
	step(t, "before a restart shows it", noticed)
	ms.crashAndStart()
	c.consistsOf(ms)
	step(t, "after a restart", noticed)
	client := c.connect(ms...)
	for range snapshotCount {
		put(t, client, "/filler", "")
	}
	step(t, "once only Raft's snapshot has it", noticed)

	c.edit("the repair", ms, func(t *testing.T, c liveCluster) {
		c.plan().says("has no vote").clusterSteps("remove member etcd2", "uninstall etcd2", "add etcd2", "start etcd2", "promote etcd2")
		c.isWell()
		equal(t, "a new ID", c.consistsOf(ms)["etcd2"] != ids["etcd2"], true)
	})
	c.votesAfterRestart(ms)
}
