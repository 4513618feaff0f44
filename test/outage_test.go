package test

import (
	"slices"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// loseHost stops a host's member and its sshd. That fails a run at once, where a silent host takes its timeout.
func loseHost(m member) (bringBack func()) {
	unblock := firewall(m.host, "tcp dport 22 reject with tcp reset", "")
	m.host.Sh("systemctl kill -s KILL " + m.unit() + " || true; systemctl stop " + m.unit() + " || true")
	return unblock
}

func (r *result) advisesNoDataLoss() *result {
	r.t.Helper()
	r.hides("restore")
	r.hides("--recreate-empty")
	return r
}

func TestAClusterThatWasNotReachedIsNotCalledLost(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)

	step(t, "a first apply with an unknown host key", func(t *testing.T) {
		o := c.in(t)
		o.put(o.sshFile("none"), nil)
		o.configure(hostBlocks(c.lab.Hosts[:2]), hostBlock(c.lab.Hosts[2], set("known_hosts_file", o.sshFile("none"))), ms.cluster())
		o.apply().exits(1).says("host key").advises(advice.Words("so nothing is created")).advisesNoDataLoss()
	})
	c = c.bootstrap(ms).keeping()
	pids := ms.pids()

	step(t, "sshd forbids forwarding", func(t *testing.T) {
		c := c.during(t)
		allow := func(value string) {
			for _, m := range ms {
				m.host.Sh("echo AllowTcpForwarding " + value + " >/etc/ssh/sshd_config.d/strict.conf; systemctl restart ssh")
			}
		}
		allow("no")
		for _, m := range ms {
			hideCarriers(m.host)
		}
		c.put(c.sshFile("config"), []byte("User ops\nIdentityFile "+c.lab.KeyFile))
		for _, r := range []*result{c.run("status"), c.plan(), c.declare(ms, "max_txn_ops = 200").apply()} {
			r.exits(1).advises(advice.Words("AllowTcpForwarding local")).advisesNoDataLoss().hides("no quorum")
		}
		allow("local")
		c.declare(ms)
		c.isWell()
	})

	step(t, "no host answers", func(t *testing.T) {
		c := c.during(t)
		unblock := firewallAll(c.lab.Hosts, "tcp dport 22 reject with tcp reset")
		c.apply().exits(1).advisesNoDataLoss().hides("no quorum")
		unblock()
	})

	step(t, "the members cannot reach each other", func(t *testing.T) {
		c := c.during(t)
		const rule = "tcp dport 2380 reject with tcp reset"
		first, second := firewall(ms[0].host, rule, rule), firewall(ms[1].host, rule, rule)
		c.apply().exits(1).advises(advice.Words("Enough members have their data")).says("cannot reach the peer port of").advisesNoDataLoss()
		first()
		second()
		c.consistsOf(ms)
		c.isWell()
	})
	equal(t, "processes", ms.pids(), pids)
}

func TestABlockedPeerPortIsRolledBack(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	c = c.bootstrap(ms).keeping()
	moved := slices.Clone(ms)
	for i := range moved {
		moved[i].peerPort = 2480
	}
	unblock := firewallAll(c.lab.Hosts, "tcp dport 2480 drop")
	c.edit("blocked", ms, func(t *testing.T, c liveCluster) {
		before := c.running()
		c.declare(moved).apply().exits(1).advises(advice.Words("open that port between the members")).says("2480", "rolled back")
		equal(t, "members touched", c.restartedSince(before), 1)
		equal(t, "members at the new port", len(c.runningWith("--listen-peer-urls="+c.peerURL(moved[0]))), 0)
		c.listsAt(ms)
		c.declare(ms).apply().exits(0).clusterSteps()
	})
	c.edit("open", ms, func(_ *testing.T, c liveCluster) {
		unblock()
		c.declare(moved)
		c.isWell()
		c.listsAt(moved)
	})
}

func TestOldFilesAfterAMove(t *testing.T) {
	t.Parallel()
	c, all := bareHosts(t, 2)
	old, moved := all[:1], slices.Clone(all[1:])
	moved[0].name = old[0].name
	c = c.bootstrap(old).keeping()
	c.declare(moved).apply().changed(mainCluster)

	copied := overSSH(t, c.lab, "root").configure(hostBlock(old[0].host), old.cluster())
	copied.leavesAlone(func() {
		copied.apply().exits(1).advises(advice.Words("Use the newer files, or declare the members")).says(moved[0].ip).advisesNoDataLoss()
		copied.run("status").exits(1).says("has moved to https://" + moved[0].ip)
	})
	liveCluster{operator: copied.configure(hostBlock(moved[0].host), moved.cluster()), lab: c.lab}.isWell()

	moved[0].host.Fresh()
	copied = overSSH(t, c.lab, "root").configure(hostBlock(old[0].host), old.cluster())
	copied.apply().exits(1).advises(advice.Words("Only if that cluster is gone for good"))
	copied.apply("--recreate-empty", "main").changed(mainCluster)
	copied.converged()
}

func TestOutages(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 5)
	all := membersAcross(lab.Hosts)
	ms := all[:3]
	c := liveInLab(t, lab, ms).keeping()
	unmount := func(m member) (mount func()) {
		m.host.Sh("systemctl kill -s KILL " + m.unit() + " || true; systemctl stop " + m.unit() + "; mv " + m.dataDir() + " /srv/unmounted")
		return func() { m.host.Sh("mv -T /srv/unmounted " + m.dataDir()) }
	}

	step(t, "disks are not mounted", func(t *testing.T) {
		c := c.during(t)
		mounts := []func(){unmount(ms[0]), unmount(ms[1])}
		c.apply().exits(1).advises(advice.Words("too few for a quorum"))
		bringBack := loseHost(ms[2])
		c.apply().exits(1).advises(advice.Words("may have the only copy"))
		bringBack()
		mounts = append(mounts, unmount(ms[2]))
		c.apply().exits(1).advises(advice.Words("has existed, but no host has its data"))
		for _, mount := range mounts {
			mount()
		}
		c.isWell()
	})

	step(t, "two hosts are lost for a while", func(t *testing.T) {
		c := c.during(t)
		first, second := loseHost(ms[0]), loseHost(ms[1])
		c.apply().exits(1).advises(advice.Words("because these members are unreachable"))
		first()
		second()
		c.isWell()
	})

	step(t, "two hosts are lost for good", func(t *testing.T) {
		c := c.during(t)
		put(t, c.connect(ms[2]), "/last", "yes")
		loseHost(ms[0])
		loseHost(ms[1])
		r := c.apply().exits(1)
		rebuilt := members{all[3], all[4], ms[2]}
		rebuilt[0].name, rebuilt[1].name = ms[0].name, ms[1].name
		c.configure(hostBlocks(lab.Hosts[2:]), rebuilt.cluster()).typeAsTold(r)
		c.isWell()
		equal(t, "/last", c.value("/last"), "yes")
	})
}
