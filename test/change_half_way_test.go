package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestTheWayToHTTPS(t *testing.T) {
	t.Parallel()
	plain := changeFiles{version: rig.V36, tls: "enabled = false", more: block("etcd_key", "/declared", inCluster, set("value", "plain"))}
	c := changingHere(t).create(plain)
	f := changeFiles{version: rig.V36, more: block("etcd_key", "/declared", inCluster, set("value", "secure"))}
	use := func(tls string) *operator { f.tls = tls; return c.use(f) }
	const both = "allow_plaintext = true"
	needsWord := advice.Words("Set allow_plaintext = true in tls to serve both")

	c.step("what the files must have", func(*testing.T) {
		c.leavesAlone(func() {
			use("").apply().exits(1).advises(needsWord)
			wrong := changeFiles{version: rig.V36, tls: both, cluster: set("advertise_client_urls", "http://etcd.example.test:2379")}
			c.use(wrong).apply().exits(1).advises(advice.Words("allow_plaintext says whether the members also take http there"))
			wrong.cluster = set("listen_client_http_urls", "https://127.0.0.1:1")
			c.use(wrong).apply().exits(1).advises(advice.Words("Remove listen_client_http_urls until"))
		})
	})
	c.step("back from the first roll", func(t *testing.T) {
		c.serving(false, func() {
			use(both)
			c.killedOn("transfer leadership")
			c.leavesAlone(func() { use(both + "\nca_generation = 2").apply().exits(1).says("set ca_generation = 1") })
			c.use(plain)
			c.isWell()
		})
		c.released().apply().exits(0)
	})
	c.step("not from the second", func(t *testing.T) {
		c.serving(false, func() {
			use(both)
			c.killedOn("its peer URL becomes https")
			c.killedOn("waiting for etcd-")
			c.use(plain).refuses("TLS cannot be turned off")
			use(both).apply().changed(mainCluster).advises(advice.Words("When all use https, set it to false"))
		})
		c.run("status").exits(0).says("also get in over http")
		c.leavesAlone(func() { use("").apply().exits(1).advises(advice.Words("allow_plaintext cannot go yet")) })
	})
	c.step("nor from the third", func(t *testing.T) {
		c.serving(true, func() {
			use("allow_plaintext = false")
			c.killedOn("transfer leadership")
			use(both).refuses("set allow_plaintext = false")
			use("allow_plaintext = false")
			c.isWell()
		})
		// It is now a cluster like any other.
		use("").converged()
		c.released().apply().unchanged()
	})
	c.step("in one apply, with auth", func(t *testing.T) {
		plain.more, f.more = withAuthAndKey("plain"), withAuthAndKey("secure")
		c.erase()
		c.use(plain).apply().changed(mainCluster)
		equal(t, "steps", use("allow_plaintext = false").apply().changed(mainCluster).kinds(), strings.Fields(roll+roll+roll))
		equal(t, "/declared", c.value("/declared"), "secure")
		c.ms.letsIn(t, "plain HTTP", nil, false)
	})
}

func TestDowngradesHalfWay(t *testing.T) {
	t.Parallel()
	for _, e := range sampleOf(t, 1, []liveChange{downgradeTo35, downgradeTo36}) {
		e = e.at(e.versions[0])
		c := changingHere(t).create(e.from)
		runs := func(version string) { c.run("status").exits(0).says(strings.Repeat(`(?s).*`+version, 3)) }
		bare := changeFiles{version: e.to.version}

		c.step("what is refused", func(*testing.T) {
			c.leavesAlone(func() {
				c.use(bare).apply().exits(1).advises(advice.Words("If the downgrade is meant, set allow_downgrade = true"))
				if old := e.to; old.version == rig.V35 {
					old.version = rig.V35Old
					c.use(old).apply().exits(1).advises(advice.Words("from which there is no direct way back"))
				}
				c.use(e.to)
				c.withFirstMember(set("version", e.from.version)).apply().exits(1).advises(advice.Words("give every member the lower version"))
			})
			c.killMember(c.ms[2])
			must(c.t, os.RemoveAll(c.dataFiles("etcd2/member")[0]))
			c.leavesAlone(func() { c.use(e.to).apply().exits(1).advises(advice.Words("together with a downgrade")) })
			c.use(e.from)
			c.isWell()
		})
		for _, point := range []string{"wait for every member to convert", "transfer leadership"} {
			c.step("cancelled at: "+point, func(t *testing.T) {
				c.serving(true, func() {
					c.use(e.to)
					c.killedOn(point)
					c.run("status").advises(advice.Words("To cancel it, apply with the higher one"))
					c.use(e.from)
					c.leavesAlone(func() { c.released().apply().exits(1).says("format 2") })
					c.apply().changed(mainCluster).says("cancel the downgrade")
				})
				runs(e.from.version)
				c.converged()
				c.released().apply().exits(0)
			})
		}
		c.step("enabled by hand", func(t *testing.T) {
			minor := e.to.version[:len("3.5")]
			c.ctl("downgrade", "enable", minor).exits(0)
			c.typeAsTold(c.apply().exits(0).advises(advice.Words("To go on, set version to such a release")))
			c.isWell()
			rig.Eventually(t, patience, "the downgrade to be enabled", func() error {
				return unless(c.ctl("downgrade", "enable", minor).code == 0, "the cluster's version is not back yet")
			})
			c.serving(true, func() { c.use(bare).apply().changed(mainCluster).hides("enable the downgrade") })
			runs(e.to.version)
		})
		c.step("a member is lost in it, and the same release comes back", func(t *testing.T) {
			c.use(e.from).apply().changed(mainCluster)
			c.use(e.to)
			c.killedOn("transfer leadership")
			c.killMember(c.ms[2])
			must(t, os.RemoveAll(c.dataFiles("etcd2/member")[0]))
			c.isWell()
			runs(e.to.version)
			again := e.from
			again.cluster = "allow_downgrade = true"
			c.use(again).apply().changed(mainCluster)
			c.use(e.from).converged()
		})
	}
}

func TestMovesInTrouble(t *testing.T) {
	t.Parallel()
	e := dataMove.at(rig.V36)
	c := changingInLab(t).create(e.from)
	to := func(setting, dir string, lines ...string) *operator {
		return c.use(changeFiles{version: rig.V36, cluster: "allow_move = true\n" + strings.Join(lines, "\n") + eachMember + set(setting, dir)})
	}
	back := changeFiles{version: rig.V36, cluster: "allow_move = true"}
	onEach := func(script string) {
		for _, h := range c.lab.Hosts {
			h.Sh(script)
		}
	}
	atHome := func(t *testing.T) {
		t.Helper()
		for _, m := range c.ms {
			m.startedWith(t, "cmdline", "--data-dir="+m.dataDir())
			equal(t, "copies on "+m.name, m.host.Sh("find /srv -name member -o -name '*staged'"), "")
		}
	}

	c.step("what is refused", func(*testing.T) {
		onEach("mkdir -p /srv/small /srv/used/member/snap; mount -t tmpfs -o size=100m small /srv/small")
		c.leavesAlone(func() {
			to("data_dir", "/srv/small/NAME").apply().exits(1).says("no space left for /srv/small")
			to("data_dir", "/srv/used").apply().exits(1).advises(advice.Words("a move replaces nothing"))
			to("data_dir", "/var/lib/etcd/NAME/member/new").apply().exits(1).advises(advice.Words("is inside the data that would be moved there"))
		})
		onEach("mv /srv/used/member /srv/used/other")
	})
	c.step("a copy that differs is not used", func(t *testing.T) {
		onEach(`printf '#!/bin/sh\n/usr/bin/dd "$@" && case $2 in *db.partial) echo >>"${2#of=}" ;; esac\n' >/usr/local/bin/dd; chmod +x /usr/local/bin/dd`)
		c.serving(true, func() {
			to("data_dir", "/srv/used").apply().exits(1).says("SHA-256 of the copy of db differs", "rolled back")
		})
		onEach("rm /usr/local/bin/dd")
		atHome(t)
	})
	c.step("a member that does not start is copied back", func(t *testing.T) {
		c.serving(true, func() { to("data_dir", "/srv/used", exitsAtOnce).apply().exits(1).says("rolled back") })
		atHome(t)
	})
	for _, point := range []string{"renaming the old data", "on the copy", "transfer leadership"} {
		c.step("reverted at: "+point, func(t *testing.T) {
			c.serving(true, func() {
				to("data_dir", "/srv/used")
				c.killedOn(point)
				if point != "transfer leadership" {
					c.run("status").exits(1).advises(advice.Words("or undoes it if the edit is reverted"))
				}
				c.use(back)
				c.isWell()
			})
			atHome(t)
		})
	}
	c.step("the log leaves a mount point", func(t *testing.T) {
		m := c.ms[0]
		m.host.Sh("mkdir /srv/disk; mount -t tmpfs disk /srv/disk")
		m.host.Sh("systemctl stop " + m.unit() + "; mv " + m.dataDir() + "/member/wal/*.wal /srv/disk/")
		c.withFirstMember(set("wal_dir", "/srv/disk")).apply().changed(mainCluster)
		c.serving(true, func() { c.use(back).apply().changed(mainCluster).says("move the log") })
		equal(t, "logs in the mount point", m.host.Sh("find /srv/disk -name '*.wal'"), "")
	})
	c.step("destroy finds the old data", func(t *testing.T) {
		c.destroy("--delete-data").exits(0)
		for _, m := range c.ms {
			found, err := filepath.Glob(c.pathOn(m, "/srv/used/member*"))
			must(t, err)
			equal(t, "data on "+m.name, append(found, c.dataFiles("*/member*")...), nil)
		}
	})
}

func TestAChangeOfManagerHalfWay(t *testing.T) {
	t.Parallel()
	e := toDocker.at(rig.V36)
	e.from.more, e.to.more = backupBlock(rarely), backupBlock(rarely)
	c := e.inLab(t).create(e.from)
	underSystemd, back := toSystemd.remember(c), e.from
	back.cluster = "allow_move = true"
	backUp := func(t *testing.T) {
		for _, m := range c.ms {
			equal(t, "version of a backup", m.backupVersion(t, m.backUp(t)), rig.V36)
		}
	}

	c.step("a member that does not start is rolled back", func(t *testing.T) {
		broken := e.to
		broken.cluster += "\n" + exitsAtOnce
		c.serving(true, func() { c.use(broken).apply().exits(1).says("rolled back") })
		underSystemd()
		backUp(t)
	})
	c.step("reverted", func(t *testing.T) {
		c.serving(true, func() {
			c.use(e.to)
			c.killedOn("transfer leadership")
			c.use(back)
			c.isWell()
		})
		underSystemd()
	})
	c.step("together with the data", func(t *testing.T) {
		e.to.cluster += eachMember + set("data_dir", "/srv/NAME")
		c.serving(true, func() {
			c.use(e.to)
			c.killedOn("on the copy")
			c.isWell()
		})
		toDocker.remember(c)()
		backUp(t)
	})
}
