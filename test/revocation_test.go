package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func TestRevocationsLast(t *testing.T) {
	t.Parallel()
	c := changingHere(t)
	guest := block("etcd_certificate", "guest", inCluster, set("directory", "guest"))
	// The CA is the operator's, so it outlives the hosts.
	f := changeFiles{version: rig.V36, tls: c.useCA("", "ca", newAuthority(t, "own", inTenYears)), more: guest}
	c.use(f).apply().changed(mainCluster)
	c.keeping()
	old, guests := c.app(), readPair(t, c.dir+"/guest/client")
	refused := func(t *testing.T) {
		t.Helper()
		c.ms.letsIn(t, "the revoked certificate", &old, false)
		c.ms.letsIn(t, "the pruned certificate", &guests, false)
		c.ms.letsIn(t, "the new certificate", new(c.app()), true)
	}

	c.step("not with a configuration file", func(*testing.T) {
		withFile := f
		withFile.app, withFile.cluster = "generation = 2", eachMember+set("config_file", "/etc/NAME.yml")
		c.leavesAlone(func() {
			c.use(withFile).apply().exits(1).advises(advice.Words("remove config_file and client_crl_file"))
		})
	})
	c.step("pruning revokes", func(t *testing.T) {
		f.more = ""
		c.use(f).apply("--prune", "--yes", "--no-disruption").exits(0).has(mainCluster, "waiting")
		c.run("status").exits(1).advises(advice.Words("since it lacks the list"))
		c.isWell()
		c.ms.letsIn(t, "the pruned certificate", &guests, false)
	})
	c.step("the second restarts no member", func(t *testing.T) {
		f.app = "generation = 2"
		running := c.running()
		c.use(f).apply().changed(mainCluster, appCertificate).says("with a new key").advises(advice.Words("connections that are open outlast a revocation"))
		equal(t, "members restarted", c.restartedSince(running), 0)
		refused(t)
		c.run("status").exits(0).says("revoked certificates: 2")
		c.run("member restart", "--yes").exits(0)
	})
	c.step("a new member", func(t *testing.T) {
		c.killMember(c.ms[2])
		must(t, os.RemoveAll(c.pathOn(c.ms[2], c.ms[2].file(""))))
		must(t, os.RemoveAll(c.pathOn(c.ms[2], c.ms[2].dataDir())))
		c.isWell()
		refused(t)
	})
	c.step("a restore onto hosts with nothing", func(t *testing.T) {
		snapshot := filepath.Join(c.dir, "etcd.db")
		c.save(snapshot).exits(0)
		killUnder(t, c.root)
		must(t, os.RemoveAll(c.root))
		c.restore(snapshot).exits(0)
		refused(t)
		c.isWell()
	})
	c.step("the old CA is kept in a rotation", func(t *testing.T) {
		f.tls = "ca_generation = 2\nkeep_old_ca = true"
		c.use(f)
		c.isWell()
		refused(t)
	})
	c.step("a restore in a rotation", func(t *testing.T) {
		c.restore(filepath.Join(c.dir, "etcd.db")).exits(0)
		refused(t)
		f.tls = "ca_generation = 2"
		c.use(f)
		c.isWell()
		c.inPhase("", 2, 2)
	})
}

func TestRevokingALostClient(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2)
	ms, client := membersAcross(lab.Hosts[:1]), lab.Hosts[1]
	o := overSSH(t, lab, "root")
	files := func(tls string, generations ...string) *operator {
		blocks := []string{hostBlocks(lab.Hosts), ms.cluster(fromMirror(lab.Mirror(), rig.V36), tlsBlock(tls))}
		for i, line := range generations {
			name := []string{"old", "new"}[i]
			blocks = append(blocks, block("etcd_certificate", name, inCluster, on(client), set("directory", "/srv/"+name), line))
		}
		return o.configure(blocks...)
	}
	pair := func(name string) *keyPair {
		return new(pairOn(client, "/srv/"+name+"/client"))
	}
	// The release notes no serial numbers.
	files("", "")
	liveCluster{operator: o}.released().apply().changed(mainCluster)
	files("", "", "").apply().changed("etcd_certificate.new").has("etcd_certificate.old", "unchanged")
	equal(t, "format", ms[0].host.Sh("grep -o '\"format\": .' "+ms[0].file("cluster.json")), `"format": 1`)
	released, noted := pair("old"), pair("new")

	client.Crash()
	files("", "generation = 2", "generation = 2").apply().exits(1).has(mainCluster, "changed").
		advises(advice.Words("If that host is lost, raise ca_generation"))
	ms.letsIn(t, "the noted certificate", noted, false)
	ms.letsIn(t, "the release's certificate", released, true)

	client.Boot()
	o.apply().changed(mainCluster)
	ms.letsIn(t, "the release's certificate", released, false)
	ms.letsIn(t, "its successor", pair("old"), true)
	ms.letsIn(t, "the other's successor", pair("new"), true)
	o.converged()
}
