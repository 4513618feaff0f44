package test

import (
	"context"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

func TestLiveGrowAndShrink(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 5)
	c = c.bootstrap(ms[:1])

	c.edit("1 to 3", ms[:3], func(_ *testing.T, c liveCluster) {
		order := []string{"add etcd1", "start etcd1", "promote etcd1", "add etcd2", "start etcd2", "promote etcd2"}
		c.declare(ms[:3]).plan().clusterSteps(order...)
		c.apply().changed(mainCluster).clusterSteps(order...)
		c.consistsOf(ms[:3])
		c.converged()
	})

	c.edit("3 to 5, with a joiner that cannot start at first", ms, func(t *testing.T, c liveCluster) {
		before := c.running()
		c.declare(ms.without("etcd3"), ms[3].block(exitsAtOnce))
		for range 2 {
			c.apply().exits(1).says("flag provided but not defined")
			equal(t, "members listed", len(c.listed(ms[0])), 4)
			put(t, c.connect(ms[0]), "/meanwhile", "yes")
		}
		c.declare(ms).apply().changed(mainCluster).clusterSteps("start etcd3", "promote etcd3", "add etcd4", "start etcd4", "promote etcd4")
		c.consistsOf(ms)
		equal(t, "members restarted", c.restartedSince(before), 0)
	})

	c.edit("5 to 3, the leader among those removed", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		c.declare(ms[2:]).apply().changed(mainCluster).
			clusterSteps("remove member etcd1", "uninstall etcd1", "transfer leadership", "remove member etcd0", "uninstall etcd0")
		c.consistsOf(ms[2:])
		equal(t, "members running", len(c.running()), 3)
		equal(t, "data in place", len(c.dataFiles("etcd[01]/member")), 0)
		equal(t, "renamed data", len(c.dataFiles("etcd[01]/member.aside-*/wal")), 2)
		c.converged()
	})

	c.edit("a foreign member", ms[2:], func(t *testing.T, c liveCluster) {
		client, foreign := c.connect(ms[2:]...), "https://"+rig.OperatorAddress+":2380"
		call(t, func(ctx context.Context) (*clientv3.MemberAddResponse, error) {
			return client.MemberAddAsLearner(ctx, []string{foreign})
		})
		c.apply().says("not created by etcdform", "--prune").unchanged()
		equal(t, "members listed", len(c.listed(ms[2])), 4)
		c.prune().changed(mainCluster).clusterSteps("remove member")
		c.consistsOf(ms[2:])
	})

	c.edit("dropping a majority needs consent", ms[2:], func(_ *testing.T, c liveCluster) {
		c.declare(ms[4:]).plan().changed(mainCluster).says("most of the members")
		c.refuses("--yes")
		c.consistsOf(ms[2:])
		c.apply("--yes").changed(mainCluster)
		c.consistsOf(ms[4:])
		c.converged()
	})
}

func TestLiveMoveToNewHosts(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 6)
	old, moved := membersAcross(lab.Hosts[:3]), membersAcross(lab.Hosts[3:])
	c := liveInLab(t, lab, old)
	before := old.identity(t)

	c.edit("all three in one edit", slices.Concat(old, moved), func(t *testing.T, c liveCluster) {
		c.declare(moved).apply().changed(mainCluster)
		after := moved.identity(t)
		before.MemberIDs = c.consistsOf(moved)
		equal(t, "identity", after, before)
		moved.cannotBootstrapAgain(t)
		for _, m := range old {
			m.isUninstalled(t)
		}
		c.converged()
		c.configure(hostBlocks(lab.Hosts[3:]), moved.cluster()).converged()
	})
}

func (m member) isUninstalled(t *testing.T) {
	t.Helper()
	equal(t, "members running on "+m.host.Name, m.host.Sh(processesScript), "")
	equal(t, "units on "+m.host.Name, m.host.Sh("find /etc/systemd/system -name "+m.unit()), "")
	equal(t, "keys on "+m.host.Name, m.host.Sh("find /etc/etcdform -name '*.key'"), "")
	m.host.Sh("test ! -e " + m.dataDir() + "/member -a -d " + m.dataDir() + "/member.aside-*/wal")
}

func TestLiveHostsFail(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 4)
	all := membersAcross(lab.Hosts)
	ms, lost, replaced := all[:3], all[0], all[1:]
	c := liveInLab(t, lab, ms)

	c.edit("a new disk", ms, func(t *testing.T, c liveCluster) {
		before := c.consistsOf(ms)
		ms[1].host.Fresh()
		c.apply().changed(mainCluster).clusterSteps("remove member etcd1", "add etcd1", "start etcd1", "promote etcd1")
		equal(t, "a new member ID", c.consistsOf(ms)["etcd1"] != before["etcd1"], true)
	})

	c.edit("a host loses power for good", all, func(t *testing.T, c liveCluster) {
		lost.host.Crash()
		c.leaderOf(ms[1:])
		pids := ms[1:].pids()
		c.declare(ms, "max_txn_ops = 200").apply().exits(1).says("the quorum would be lost", lost.name)
		equal(t, "processes", ms[1:].pids(), pids)

		c.declare(replaced).apply().changed(mainCluster).clusterSteps("remove member etcd0", "add etcd3", "start etcd3", "promote etcd3")
		c.consistsOf(replaced)
		equal(t, "processes", ms[1:].pids(), pids)
	})

	c.edit("the old member comes back", replaced, func(t *testing.T, c liveCluster) {
		ids, pids := c.consistsOf(replaced), replaced.pids()
		lost.host.Boot()
		awaitScript(t, lost.host, "the old member to meet its peers", "journalctl -b -u "+lost.unit()+" | grep 'permanently removed'")
		c.apply().changed(mainCluster).clusterSteps("uninstall etcd0")
		lost.isUninstalled(t)
		equal(t, "members", c.consistsOf(replaced), ids)
		equal(t, "processes", replaced.pids(), pids)
		c.converged()
	})
}
