package test

import (
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestDataIsMovedAsTheErrorSays(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	c = c.bootstrap(ms).keeping()
	ids := c.consistsOf(ms)
	elsewhere := set("data_dir", "/srv/it's data")

	c.edit("not while a member is down", ms, func(t *testing.T, c liveCluster) {
		unblock := firewall(ms[2].host, "tcp dport 22 reject with tcp reset", "")
		c.killMember(ms[2])
		c.declare(ms, elsewhere).apply().exits(1).advises(advice.Words("Bring back each member that is down, before you move any data")).hides("mv ")
		unblock()
		c.apply().exits(1).clusterSteps("start etcd2")
	})

	c.edit("data_dir, one member at a time", ms, func(t *testing.T, c liveCluster) {
		c.refuses("data_dir would change")
		for range ms {
			r := c.apply().exits(1).advises(advice.Words("To move it, run this as root"))
			equal(t, "members", c.consistsOf(ms), ids)
			c.doAsTold(r)
		}
		c.isWell()
		equal(t, "members", c.consistsOf(ms), ids)
		equal(t, "members on the new directory", len(c.runningWith("--data-dir=/srv/it's data")), 3)
	})

	for _, line := range []string{set("wal_dir", "/srv/log"), "# no wal_dir"} {
		c.edit(line, ms, func(t *testing.T, c liveCluster) {
			c.doAsTold(c.declare(ms[1:], elsewhere, ms[0].block(line)).apply().exits(1).says("wal_dir would change"))
			c.isWell()
			equal(t, "members", c.consistsOf(ms), ids)
		})
	}

	c.edit("a new member does not start on old data", ms, func(t *testing.T, c liveCluster) {
		c.killMember(ms[0])
		// A log alone is not the member's data, and is in the way of a new one.
		ms[0].host.Sh(`mv "/srv/it's data" /srv/old; rm /srv/old/member/snap/db`)
		c.declare(ms[1:], elsewhere, ms[0].block(set("data_dir", "/srv/old"))).apply().changed(mainCluster).says("lost its data")
		c.isWell()
		ms[0].host.Sh("ls /srv/old/member.aside-*/wal/*.wal")
	})
}

// The data starts under the version that it had, as the upgrade must wait for a snapshot.
func TestDataIsMovedAlongWithAnUpgrade(t *testing.T) {
	t.Parallel()
	mirror, ms := rig.NewMirror(t), freeMembers(t, 1)
	c := liveOnThisMachine(t, ms, fromMirror(mirror, rig.V36Old)).keeping()
	c.doAsTold(c.declare(ms, fromMirror(mirror, rig.V36), set("data_dir", "/srv/data")).apply().exits(1))
	c.apply().changed(mainCluster).clusterSteps("start", "save a snapshot", "restart")
	c.runsVersion(ms, rig.V36)
	c.isWell()

	step(t, "the snapshot moves with the data, so destroy finds it", func(t *testing.T) {
		c := c.during(t)
		c.doAsTold(c.declare(ms, fromMirror(mirror, rig.V36), set("data_dir", "/srv/third")).apply().exits(1))
		c.isWell()
		c.destroy("--delete-data").exits(0)
		left, err := filepath.Glob(c.root + "/srv/*/*")
		must(t, err)
		equal(t, "files left", len(left), 0)
	})
}

func TestAnEditIsRevertedAfterTheDataWasMoved(t *testing.T) {
	t.Parallel()
	ms, first := freeMembers(t, 1), set("data_dir", "/srv/first")
	c := liveOnThisMachine(t, ms, first).keeping()
	for _, edit := range []string{set("data_dir", "/srv/second"), first + "\n" + set("wal_dir", "/srv/log")} {
		c.doAsTold(c.declare(ms, edit).apply().exits(1))
		r := c.declare(ms, first).apply().exits(1).says("_dir would change").advisesNoDataLoss()
		equal(t, "the key, before the data is moved back", c.value(keptKey), "yes")
		c.doAsTold(r)
		c.isWell()
	}
}

func TestAServiceFindsItsMovedData(t *testing.T) {
	t.Parallel()
	ms, c := freeMembers(t, 1), liveCluster{operator: onThisMachine(t)}
	c.configure(ms.services()).apply().changed()
	c.keeping()
	c.doAsTold(c.configure(ms.services(set("data_dir", "/srv/data"))).apply().exits(1))
	c.isWell()
}

func TestAMemberThatTheReleaseLostInAMove(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	c.tls = c.released().bootstrap(ms).keeping().tls
	data, log := ms[0].block(set("data_dir", "/srv/data")), ms[1].block(set("wal_dir", "/srv/etcd/log"))
	for i, move := range []struct{ command, first, second string }{
		{"mv " + ms[0].dataDir() + " /srv/data", data, ms[1].block()},
		{"install -d -o etcd /srv/etcd; mv " + ms[1].dataDir() + "/member/wal /srv/etcd/log", data, log},
	} {
		c.edit(ms[i].name, ms, func(_ *testing.T, c liveCluster) {
			ms[i].host.Sh("systemctl stop " + ms[i].unit() + "; " + move.command)
			c.released().declare(ms[2:], move.first, move.second).apply().exits(1).says("lost its data")
			c.run("status").exits(1).advises(advice.Words("apply renames that data, and adds the member again"))
			c.plan().changed(mainCluster).clusterSteps("uninstall "+ms[i].name, "start "+ms[i].name, "promote "+ms[i].name)
			c.isWell()
		})
	}
}
