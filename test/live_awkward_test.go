package test

import (
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// exitsAtOnce ends any etcd, and no check can foresee that.
const exitsAtOnce = `extra_flags = ["--no-such-flag"]`

// onNewPorts returns the same members, each with another client port and peer port.
func (ms members) onNewPorts(t *testing.T) members {
	t.Helper()
	moved := slices.Clone(ms)
	for i, free := range freeMembers(t, len(ms)) {
		moved[i].clientPort, moved[i].peerPort = free.clientPort, free.peerPort
	}
	return moved
}

func TestLiveEveryPortChanges(t *testing.T) {
	t.Parallel()
	for size, name := range map[int]string{1: "one member", 2: "two members", 3: "three members"} {
		t.Run(name, func(t *testing.T) {
			ms := freeMembers(t, size)
			moved := ms.onNewPorts(t)
			c := liveOnThisMachine(t, ms)
			ids := c.consistsOf(ms)

			c.edit("with a setting that makes etcd exit", ms, func(_ *testing.T, c liveCluster) {
				c.declare(moved, exitsAtOnce).apply().exits(1).says("was rolled back")
				c.listsAt(ms)
				c.declare(ms).apply().exits(0).clusterSteps()
			})
			c.edit("alone", slices.Concat(ms, moved), func(t *testing.T, c liveCluster) {
				c.declare(moved).apply().changed(mainCluster)
				equal(t, "members", c.consistsOf(moved), ids)
				c.listsAt(moved)
				c.converged()
			})
		})
	}
}

func TestLiveEditsWhileMembersAreStopped(t *testing.T) {
	t.Parallel()
	mirror, all := rig.NewMirror(t), freeMembers(t, 4)
	ms, old, next := all[:3], fromMirror(mirror, rig.V35), fromMirror(mirror, rig.V36)
	c := liveOnThisMachine(t, ms, old)
	ids := c.consistsOf(ms)

	c.edit("a bad setting goes no further than the stopped member", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		c.killMember(ms[2])
		healthy := c.running()
		c.declare(ms, old, exitsAtOnce).apply().exits(1).says("was rolled back")
		equal(t, "healthy members restarted", c.restartedSince(healthy), 0)
		equal(t, "members", c.consistsOf(ms), ids)
	})

	c.edit("TLS is not turned on", ms, func(_ *testing.T, c liveCluster) {
		c.configure(ms.cluster(old)).refuses("TLS cannot be turned on")
	})

	c.edit("a joiner may not skip a minor", ms, func(_ *testing.T, c liveCluster) {
		c.declare(ms, old, all[3].block(set("version", rig.V37))).refuses("minor")
	})

	c.edit("a joiner that cannot start is given up", ms, func(t *testing.T, c liveCluster) {
		c.declare(ms, old, all[3].block(exitsAtOnce)).apply().exits(1)
		c.declare(ms, old).apply().changed(mainCluster).clusterSteps("remove member etcd3", "uninstall etcd3")
		equal(t, "members", c.consistsOf(ms), ids)
		c.converged()
	})

	c.edit("a bad setting in a full outage", ms, func(t *testing.T, c liveCluster) {
		for _, m := range ms {
			c.killMember(m)
		}
		c.declare(ms, old, exitsAtOnce).apply().exits(1).says("was rolled back")
		equal(t, "members", c.consistsOf(ms), ids)
	})

	c.edit("an upgrade in a full outage", ms, func(t *testing.T, c liveCluster) {
		for _, m := range ms {
			c.killMember(m)
		}
		c.declare(ms, next).apply().changed(mainCluster).clusterSteps("start", "save a snapshot", "restart", "restart", "transfer leadership", "restart")
		c.runsVersion(ms, rig.V36)
		equal(t, "members", c.consistsOf(ms), ids)
	})

	c.edit("a removal in a full outage", ms, func(_ *testing.T, c liveCluster) {
		for _, m := range ms {
			c.killMember(m)
		}
		c.declare(ms[1:], next).apply().changed(mainCluster)
		c.consistsOf(ms[1:])
		c.converged()
	})
}
