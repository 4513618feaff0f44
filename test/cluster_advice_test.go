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

func TestAdviceWhileAMemberIsDown(t *testing.T) {
	t.Parallel()
	c, all := bareHosts(t, 5)
	ms, mirror := all[:4], c.mirror()
	old, next := fromMirror(mirror, rig.V36), fromMirror(mirror, rig.V37)
	c = c.bootstrap(ms, old).keeping()
	c.lead(ms, ms[0])
	downAdvice := advice.Words("Bring back each member that is down, or remove its member block")

	c.edit("an addition, and an upgrade", all, func(_ *testing.T, c liveCluster) {
		bringBack := loseHost(ms[3])
		c.declare(all, old).apply().exits(1).says("cannot be added while a voter is down").advises(advice.Words("if it is gone for good"))
		c.declare(ms, next).apply().exits(1).says("cannot upgrade .* needs every voter up").advises(downAdvice)
		// Its block goes, as both messages allow, and its host comes back only to be cleared.
		ms = members{all[0], all[1], all[2], all[4]}
		c.declare(ms, next).apply().exits(0)
		bringBack()
		ms = ms[:3]
		c.declare(ms, next)
		c.isWell()
	})

	c.edit("a restart", all, func(_ *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		bringBack := loseHost(ms[2])
		c.declare(ms, next, "max_txn_ops = 200").apply().exits(1).says("cannot restart .* is down, so the quorum would be lost").advises(downAdvice)
		bringBack()
		c.isWell()
	})
}

func TestAdviceOnMembersAndTheirFiles(t *testing.T) {
	t.Parallel()
	all := freeMembers(t, 4)
	ms := all[:2]
	c := liveOnThisMachine(t, ms).keeping()
	identity := filepath.Join(c.root, ms[0].file("cluster.json"))

	step(t, "TLS stays as it is", func(t *testing.T) {
		c := c.during(t)
		c.configure(ms.cluster()).apply().exits(1).says("TLS cannot be turned on")
		c.declare(ms)
		c.isWell()
	})

	step(t, "cluster.json is damaged, or newer", func(t *testing.T) {
		c := c.during(t)
		sound := readFile(t, identity)
		c.put(identity, []byte(strings.Replace(string(sound), `"format": 1`, `"format": 99`, 1)))
		c.leavesAlone(func() { c.apply().exits(1).advises(advice.Words("which only a newer etcdform reads")) })
		c.put(identity, sound[:10])
		c.apply().exits(1).advises(advice.Words("again from what the cluster says"))
		must(t, os.Remove(identity))
		c.isWell()
	})

	step(t, "a member's name belongs to another cluster", func(t *testing.T) {
		c := c.during(t)
		renamed := strings.Replace(ms.cluster(tlsBlock("enabled = false")), `"main"`, `"other"`, 1)
		c.configure(renamed).apply().exits(1).advises(advice.Words("keep that cluster's name"))
		c.declare(ms)
		c.isWell()
	})

	step(t, "a learner that was added by hand", func(t *testing.T) {
		c := c.during(t)
		client := c.connect(ms...)
		call(t, func(ctx context.Context) (*clientv3.MemberAddResponse, error) {
			return client.MemberAddAsLearner(ctx, []string{all[3].peerURL()})
		})
		c.declare(all[:3]).apply().exits(1).advises(advice.Words("if it was added by hand")).
			advises(advice.Words("was not created by etcdform, and is left alone"))
		c.isWell("--prune", "--yes")
		c.consistsOf(all[:3])
	})

	step(t, "a peer URL that the list still has for another", func(t *testing.T) {
		c := c.during(t)
		// As after a run that was killed between the update of the list and the restart.
		client, id := c.connect(ms...), c.consistsOf(all[:3])[all[2].name]
		call(t, func(ctx context.Context) (*clientv3.MemberUpdateResponse, error) {
			return client.MemberUpdate(ctx, id, []string{all[3].peerURL()})
		})
		c.declare(all).apply().exits(1).advises(advice.Words("first change that member in an apply of its own"))
		c.declare(all[:3]).apply().changed(mainCluster)
		c.declare(all)
		c.isWell()
	})

	step(t, "auth was turned on by hand", func(t *testing.T) {
		c := c.during(t)
		enableAuth(t, c.connect(all...))
		c.apply().exits(1).advises(advice.Words("etcd turns etcdform away"))
		c.declare(all, asRoot)
		c.isWell()
	})
}

func TestAdviceOnTwoClustersOfOneName(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 2)
	plain := tlsBlock("enabled = false")
	alone := func(m member) liveCluster {
		return liveCluster{operator: overSSH(t, c.lab, "root").configure(hostBlock(m.host), members{m}.cluster(plain)), lab: c.lab}
	}
	for _, m := range ms {
		alone(m).apply().changed(mainCluster)
	}
	alone(ms[0]).keeping()
	c.declare(ms, plain).apply().exits(1).advises(advice.Words("hold the data of two different clusters"))
	c.declare(ms[:1], plain)
	c.isWell()

	// Without its token, only the process tells whose it is.
	ms[1].host.Sh("rm " + ms[1].file("cluster.json"))
	c.declare(ms, plain).apply().exits(1).advises(advice.Words("serve two different clusters"))
	c.configure(hostBlock(ms[0].host), ms[:1].cluster(plain))
	c.isWell()
	alone(ms[1]).run("status").exits(0)
}

// A wrapper around mv freezes one follower as the other's unit is written, long after the run has observed both.
func TestHealthIsProbedJustBeforeAStop(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	h := lab.Hosts[0]
	ms := membersAt(h, 3)
	const calm = "election_timeout = 3000"
	c := liveInLab(t, lab, ms, calm, fromMirror(lab.Mirror(), rig.V35)).keeping()
	c.lead(ms, ms[0])
	h.WriteFile("/usr/local/sbin/mv", fmt.Appendf(nil, `#!/bin/sh
case "$*" in */%s) mkdir /run/frozen 2>/dev/null && systemctl kill -s STOP %s ;; esac
exec /bin/mv "$@"
`, ms[1].unit(), ms[2].unit()), 0o755)
	h.Sh(`cd /opt/etcdform/etcd/3.5*; mv etcdutl real; printf '#!/bin/sh\necho "$*" >>/run/checks\nexec %s/real "$@"\n' "$PWD" >etcdutl; chmod +x etcdutl`)

	c.declare(ms, calm, fromMirror(lab.Mirror(), rig.V36)).apply().changed(mainCluster).
		clusterSteps("save a snapshot", "restart etcd2", "restart etcd1", "transfer leadership", "restart etcd0")
	h.Sh("test -d /run/frozen")
	equal(t, "checks for v2 data", len(slices.Collect(strings.Lines(h.Sh("cat /run/checks")))), len(ms))
	c.isWell()
}
