package test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

func TestLiveSettings(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	// A busy machine must not cause an election of its own.
	const calm, changed = "election_timeout = 3000", "max_txn_ops = 200"
	c = c.bootstrap(ms, calm)
	ids := c.consistsOf(ms)

	c.edit("a changed setting", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		term := c.statusOf(ms[0]).RaftTerm
		order := []string{"restart etcd1", "restart etcd2", "transfer leadership", "restart etcd0"}
		c.declare(ms, calm, changed)
		c.leavesAlone(func() { c.plan().changed(mainCluster).clusterSteps(order...) })
		c.apply().changed(mainCluster).clusterSteps(order...)
		equal(t, "elections", c.statusOf(ms[0]).RaftTerm-term, 1)
		equal(t, "members with the setting", len(c.runningWith("--max-txn-ops=200")), 3)
		c.converged()
	})

	rollsBack := func(t *testing.T, c liveCluster, line, reason string) {
		before := c.running()
		c.declare(ms, calm, changed, line).apply().exits(1).says(reason, "rolled back")
		equal(t, "members touched", c.restartedSince(before), 1)
		equal(t, "members", c.consistsOf(ms), ids)
		c.declare(ms, calm, changed).converged()
	}
	c.edit("a setting that makes etcd exit", ms, func(t *testing.T, c liveCluster) {
		rollsBack(t, c, exitsAtOnce, "flag provided but not defined")
	})

	c.edit("a binary that does not run", ms, func(t *testing.T, c liveCluster) {
		const program = "/opt/broken/etcd"
		install := func(script string) {
			for _, m := range ms {
				m.host.WriteFile(program, []byte(script), 0o755)
			}
		}
		install("#!/bin/sh\nexit 1\n")
		c.declare(ms, calm, changed, set("etcd_bin", program)).refuses("does not run")

		// This one gets past the check.
		install(fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && echo 'etcd Version: %s' && exit\necho 'illegal instruction' >&2\nexit 1\n",
			c.statusOf(ms[0]).Version))
		rollsBack(t, c, set("etcd_bin", program), "illegal instruction")
	})

	c.edit("a changed peer port", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		ms[0].peerPort = 2390
		c.declare(ms, calm, changed).apply().changed(mainCluster).clusterSteps("transfer leadership", "restart etcd0")
		equal(t, "members", c.consistsOf(ms), ids)
		c.listsAt(ms)
		c.converged()
	})

	c.edit("a full outage", ms, func(t *testing.T, c liveCluster) {
		for _, m := range ms {
			c.killMember(m)
		}
		c.declare(ms, calm, changed).apply().changed(mainCluster).clusterSteps("start etcd0.*etcd1.*etcd2")
		equal(t, "members", c.consistsOf(ms), ids)
		c.converged()
	})
}

func TestLiveUpgrade(t *testing.T) {
	t.Parallel()
	rig.Etcd(t, rig.V34) // skips where there is none
	c, ms := bareHosts(t, 3)
	mirror := c.mirror()
	c = c.bootstrap(ms, fromMirror(mirror, rig.V34))
	ids := c.consistsOf(ms)
	at := func(c liveCluster, version string) *operator { return c.declare(ms, fromMirror(mirror, version)) }

	c.edit("a skipped minor", ms, func(_ *testing.T, c liveCluster) { at(c, rig.V36).refuses("skips", `3\.5`) })

	c.edit("going back while mixed", ms, func(_ *testing.T, c liveCluster) {
		c.declare(ms[1:], fromMirror(mirror, rig.V34), ms[0].block(set("version", rig.V35))).apply().changed(mainCluster)
		c.runsVersion(ms[:1], rig.V35)
		c.runsVersion(ms[1:], rig.V34)
		at(c, rig.V34).apply().changed(mainCluster)
		c.runsVersion(ms, rig.V34)
	})

	from := rig.V34
	for _, version := range []string{rig.V35, rig.V36, rig.V36Old, rig.V37} {
		c.edit("to "+version, ms, func(t *testing.T, c liveCluster) {
			at(c, version).apply().changed(mainCluster).clusterSteps("save a snapshot", "restart", "restart", "transfer leadership", "restart")
			c.runsVersion(ms, version)
			saved := c.dataFiles("*/snapshots/before-*-etcd-" + from + ".db")
			if len(saved) == 0 {
				t.Fatalf("no snapshot of etcd %s", from)
			}
			for _, file := range saved {
				etcdutlHere(t, rig.V36, file, "snapshot", "restore", "FILE", "--data-dir", t.TempDir())
			}
		})
		from = version
	}
	equal(t, "members", c.consistsOf(ms), ids)
	c.converged()

	c.edit("a lowered minor", ms, func(_ *testing.T, c liveCluster) { at(c, rig.V36).refuses("downgrade") })
}

func TestLiveUpgradeThatNeedsAStepFirst(t *testing.T) {
	t.Parallel()
	mirror, ms := rig.NewMirror(t), freeMembers(t, 1)
	const v2 = "enable_v2 = true"
	c := liveOnThisMachine(t, ms, fromMirror(mirror, rig.V35Old), v2)
	c.edit("an old patch", ms, func(_ *testing.T, c liveCluster) {
		c.declare(ms, fromMirror(mirror, rig.V36)).refuses(`3\.5\.32`)
		c.declare(ms, fromMirror(mirror, rig.V35), v2).plan().says("pauses")
		c.apply().changed(mainCluster)
	})
	c.edit("v2 data", ms, func(t *testing.T, c liveCluster) {
		response, err := plainHTTP.PostForm(ms[0].clientURL()+"/v2/keys/queue", url.Values{"value": {"old"}})
		must(t, err)
		defer response.Body.Close()
		equal(t, "status of the v2 write", response.StatusCode, http.StatusCreated)
		c.declare(ms, fromMirror(mirror, rig.V36)).refuses("v2 data")
	})
}

func TestLiveAuthHoldsBack34(t *testing.T) {
	t.Parallel()
	rig.Etcd(t, rig.V34) // skips where there is none
	mirror, ms := rig.NewMirror(t), freeMembers(t, 1)
	c := liveOnThisMachine(t, ms, fromMirror(mirror, rig.V34))
	enableAuth(t, ms.client(t))
	c.declare(ms, fromMirror(mirror, rig.V35), asRoot).refuses("turn auth off")
}

func TestLiveUnderDocker(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	ms := membersAt(h, 3)
	docker, repo := set("service_manager", "docker"), lab.Registry().Repo()
	c := liveInLab(t, lab, ms, docker, image(repo, rig.V35))
	ids := c.consistsOf(ms)

	c.edit("a roll", ms, func(t *testing.T, c liveCluster) {
		c.declare(ms, docker, image(repo, rig.V35), "max_txn_ops = 200").apply().changed(mainCluster)
		for _, m := range ms {
			h.Sh("docker top " + m.container() + " | grep -e --max-txn-ops=200")
		}
		equal(t, "members", c.consistsOf(ms), ids)
	})

	c.edit("an upgrade", ms, func(t *testing.T, c liveCluster) {
		c.declare(ms, docker, image(repo, rig.V36)).apply().changed(mainCluster).hides("could not check")
		c.runsVersion(ms, rig.V36)
		h.Sh("ls /var/lib/etcd/*/snapshots/before-*.db")
		equal(t, "members", c.consistsOf(ms), ids)
		convergedWithContainers(c.operator, h)
	})

	c.edit("what cannot be changed", ms, func(t *testing.T, c liveCluster) {
		c.declare(ms, set("service_manager", "systemd")).refuses("runs under docker")
		c.declare(ms, docker, image(repo, rig.V36), tlsBlock("enabled = false")).refuses("TLS cannot be turned off")
		other := newAuthority(t, "other", time.Now().AddDate(10, 0, 0))
		c.writePair("ca", other)
		c.declare(ms, docker, image(repo, rig.V36), tlsBlock(set("ca_cert_file", "ca.crt"), set("ca_key_file", "ca.key"))).refuses("another client CA")
	})
}
