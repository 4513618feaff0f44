package test

import (
	"crypto"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// runbook returns the edit and the commands under a heading of the guide.
func runbook(t *testing.T, heading string) (edit, commands string) {
	t.Helper()
	section := manual.Guide(t, "rotation").Under(heading)
	return section.Code("hcl"), section.Code("sh")
}

// caStatus is what status says of the CAs.
type caStatus struct {
	Rotation    string
	Authorities []struct {
		Side       string
		Generation int
		Expiry     time.Time
	}
}

func (o *operator) caStatus() (phase string, generations []int) {
	o.t.Helper()
	var status struct{ Clusters []caStatus }
	o.run("status", "--json").decode(&status)
	for _, ca := range status.Clusters[0].Authorities {
		must(o.t, unless(!ca.Expiry.IsZero(), "the %s CA has no expiry", ca.Side))
		generations = append(generations, ca.Generation)
	}
	return status.Clusters[0].Rotation, generations
}

func (c *changingCluster) inPhase(want string, generations ...int) {
	c.t.Helper()
	phase, got := c.caStatus()
	equal(c.t, "phase", phase, want)
	equal(c.t, "generations of the CAs", got, generations)
}

// useCA puts a CA beside the files, and returns the lines that name it for a side.
func (o *operator) useCA(prefix, name string, ca keyPair) string {
	o.write(name+".crt", string(ca.cert))
	o.write(name+".key", string(ca.key))
	return set(prefix+"ca_cert_file", name+".crt") + "\n" + set(prefix+"ca_key_file", name+".key") + "\n"
}

var inTenYears = time.Now().AddDate(10, 0, 0)

func withAuthAndKey(value string) string {
	return block("etcd_auth", "main", inCluster, set("root_password", rootPassword)) + block("etcd_user", "app", inCluster, `roles = ["root"]`) +
		block("etcd_key", "/declared", inCluster, set("value", value))
}

func TestRunbooks(t *testing.T) {
	t.Parallel()
	f := changeFiles{version: rig.V36, more: withAuthAndKey("before") + backupBlock(rarely)}
	c := changingInLab(t).create(f)
	var revoked keyPair

	c.step("a client's certificate", func(t *testing.T) {
		edit, commands := runbook(t, "A client's certificate has leaked")
		first := c.app()
		// A renewal has overwritten the first certificate by the time that the leak is known.
		f.app = `validity = "100d"` + "\n"
		c.use(f).apply().changed(appCertificate)
		revoked, f.app = c.app(), f.app+edit
		c.serving(true, func() { c.use(f).typed(commands).exits(0) })
		c.ms.letsIn(t, "the first certificate", &first, false)
		c.ms.letsIn(t, "the renewed one", &revoked, false)
	})
	c.step("a CA's key", func(t *testing.T) {
		edit, commands := runbook(t, "A CA's key has leaked")
		check := rotation.remember(c)
		f.tls, f.more = edit, withAuthAndKey("after")+backupBlock(rarely)
		c.serving(true, func() {
			c.use(f).typed(commands).exits(0).advises(advice.Words("will be shut out, if they have only the old CA")).says("CA for peers, generation 2")
		})
		check()
		c.inPhase("", 2, 2)
		equal(t, "/declared", c.value("/declared"), "after")
		for _, m := range c.ms {
			equal(t, "version of a backup", m.backupVersion(t, m.backUp(t)), rig.V36)
		}
		c.converged()
	})
}

func TestKeepingTheOldCA(t *testing.T) {
	t.Parallel()
	f := changeFiles{version: rig.V36}
	c := changingHere(t).create(f)
	ca, check := c.ca("ca"), rotation.remember(c)
	unmanaged := ca.issue(t, leaf("unmanaged"))
	use := func(tls string) *operator { f.tls = tls; return c.use(f) }
	const keep = "ca_generation = 2\nkeep_old_ca = true"

	c.step("peers that would not allow the new certificates", func(*testing.T) {
		picky := changeFiles{version: rig.V36, tls: keep, cluster: set("peer_cert_allowed_cn", "another")}
		c.use(picky).refuses("allows none of them")
	})
	c.step("slips", func(*testing.T) {
		c.use(changeFiles{version: rig.V36, cluster: keep}).refuses("belongs in a tls block")
		use("allow_move = true").refuses("belongs in the etcd_cluster")
		use("keep_old_ca = true").plan().exits(0).says("would stop the next rotation")
	})
	c.step("a client that the run leaves out", func(*testing.T) {
		use(keep).apply("--target", mainCluster).exits(1).
			advises(advice.Words("the run leaves it out")).advises(advice.Words("The rotation waits for that client"))
		c.inPhase("trust_both", 1, 2, 1, 2)
	})
	c.step("both CAs get in", func(t *testing.T) {
		c.apply().changed(mainCluster).advises(advice.Words("keep_old_ca is set, so the old CAs stay valid"))
		c.converged()
		c.run("status").exits(0).says("paused by keep_old_ca")
		c.ms.letsIn(t, "the new certificate", new(c.app()), true)
		for _, m := range c.ms {
			// This one also verifies the member, against the old CA alone.
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: ca.presenting(t, unmanaged), DisableKeepAlives: true}}
			answer, err := client.Get(m.secureURL() + "/version")
			must(t, err)
			must(t, answer.Body.Close())
		}
	})
	c.step("no way back, and none past it", func(*testing.T) {
		use("").refuses("set ca_generation = 2")
		c.leavesAlone(func() { c.released().apply().exits(1).says("format 2") })
		c.leavesAlone(func() {
			use("ca_generation = 3").apply().exits(1).advises(advice.Words("apply without keep_old_ca, and then raise it again"))
		})
	})
	c.step("a member joins, and one is drained", func(*testing.T) {
		use(keep).run("member replace", "--name", "etcd1", "--yes").exits(0)
		c.run("member drain", "--name", "etcd2", "--yes").exits(0)
		running := c.running()
		r := use("ca_generation = 2").apply().exits(1).says("etcd2 is drained")
		equal(c.t, "members restarted", c.restartedSince(running), 0)
		c.inPhase("drop_old", 1, 2, 1, 2)
		c.leavesAlone(func() { use(keep).apply().exits(1).advises(advice.Words("keep_old_ca comes too late")) })
		use("ca_generation = 2").typeAsTold(r)
		c.isWell()
		check()
		c.ms.letsIn(c.t, "the unmanaged client", &unmanaged, false)
	})
	c.step("the next generation, with restarts by hand", func(t *testing.T) {
		check, f.cluster = rotation.remember(c), "auto_restart = false"
		for range 2 {
			running := c.running()
			use("ca_generation = 3").apply().exits(0).has(mainCluster, "waiting")
			equal(t, "members restarted", c.restartedSince(running), 0)
			c.run("member restart", "--yes").exits(0)
		}
		c.isWell()
		check()
		c.inPhase("", 3, 3)
	})
}

func TestRotatingTheOperatorsCA(t *testing.T) {
	t.Parallel()
	c := changingHere(t)
	root := newAuthority(t, "root", inTenYears)
	below := func() keyPair {
		// The two have one name, so only their keys tell them apart.
		template := leaf("issuing")
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage, template.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
		return root.issue(t, template)
	}
	old, next := below(), below()
	oldLines, nextLines := c.useCA("", "old", old)+c.useCA("peer_", "old", old), c.useCA("", "next", next)
	f := changeFiles{version: rig.V36, tls: oldLines, more: withAuthAndKey("yes")}
	c.create(f)
	app := c.app()
	use := func(tls string) *operator { f.tls = tls; return c.use(f) }
	const second = "ca_generation = 2\n"

	use(nextLines).refuses("set ca_generation = 2")
	for _, lines := range []string{oldLines, c.useCA("", "rooted", keyPair{append(next.cert, append(old.cert, root.cert...)...), next.key})} {
		c.leavesAlone(func() { use(second + lines).apply().exits(1).advises(advice.Words("Name only a new CA there")) })
	}
	use(second + nextLines)
	c.leavesAlone(func() {
		c.withFirstMember(set("address", "127.0.0.2")).apply().exits(1).advises(advice.Words("Keep the member's address until the rotation has ended"))
	})

	c.serving(true, func() {
		use(second + nextLines)
		c.killedOn("transfer leadership")
		c.leavesAlone(func() { use(second).apply().exits(1).advises(advice.Words("as they were then")) })
		use(second + nextLines)
		c.isWell()
	})
	c.ms.letsIn(t, "the old certificate", &app, false)
	c.ms.letsIn(t, "one from the new CA", new(next.issue(t, leaf("app"))), true)
	c.holdsNone("the operator's key", next.key)
	for _, m := range c.ms {
		equal(t, "a client's certificate opens the peer port", m.answers(t, m.peerPort, new(next.issue(t, leaf("app", "127.0.0.1")))), false)
	}

	// From the operator's CA to a generated one, and back: no key stays behind.
	use("ca_generation = 3").apply().changed(mainCluster)
	generated := c.ca("ca")
	use("ca_generation = 4\n" + c.useCA("", "last", newAuthority(t, "last", inTenYears)))
	c.isWell()
	c.holdsNone("the generated key", generated.key)
}

func TestRotatingAnExpiredCA(t *testing.T) {
	t.Parallel()
	c := changingHere(t)
	// The cluster is created with a long-lived CA, and then restarted with one of the same key that is about to end.
	ca := newAuthority(t, "short", inTenYears)
	c.create(changeFiles{version: rig.V36, tls: c.useCA("", "ca", ca) + c.useCA("peer_", "ca", ca)})
	template := ca.parse(t).Leaf
	template.NotAfter = time.Now().Add(45 * time.Second)
	short := keyPair{}.issueFor(t, ca.parse(t).PrivateKey.(crypto.Signer), template)
	c.useCA("", "ca", short)
	c.apply().changed(mainCluster).advises(advice.Words("raise ca_generation before then"))
	for _, m := range c.ms {
		// As for a generated CA.
		c.put(c.pathOn(m, m.file("ca.key")), short.key)
		c.put(c.pathOn(m, m.file("peer-ca.key")), short.key)
	}
	time.Sleep(time.Until(template.NotAfter.Add(time.Second)))

	f := changeFiles{version: rig.V36}
	c.leavesAlone(func() { c.use(f).apply().exits(1).advises(advice.Words("in tls, which replaces both CAs")) })
	f.tls = "ca_generation = 2"
	c.leavesAlone(func() {
		c.use(f).apply("--no-disruption").exits(1).advises(advice.Words("so all members must restart together"))
	})
	c.plan().exits(0).says("together, since the old certificates have expired")
	c.killedOn("stopping etcd-etcd1")
	c.isWell()
	c.inPhase("", 2, 2)
	c.serving(true, func() {})
}

func TestRotatingAnAdoptedCA(t *testing.T) {
	t.Parallel()
	for _, withKey := range sampleOf(t, 1, []bool{true, false}) {
		a := toAdopt(t, rig.NewLab(t, 3), kubespray)
		if !withKey {
			for _, h := range a.lab.Hosts {
				h.Sh("rm -f /etc/ssl/etcd/ssl/ca-key.pem")
			}
		}
		a.imports()
		imported := a.file("main.hcl")
		raise := func() adoption {
			if strings.Contains(a.file("main.hcl"), "tls {") {
				return a.edit(`tls \{`, "tls {\nca_generation = 2")
			}
			return a.with(tlsBlock("ca_generation = 2"))
		}
		a.leavesAlone(func() {
			raise().apply("--yes").exits(1).advises(advice.Words("only when every member has been taken over"))
		})
		a.configure(imported).apply("--yes").changed(mainCluster)

		if raise(); !withKey {
			a.leavesAlone(func() { a.apply("--yes").exits(1).advises(advice.Words("which a rotation cannot replace")) })
			a.configure(regexp.MustCompile(`(?m)^.*(cert_file|key_file|trusted_ca_file) .*\n`).ReplaceAllString(a.file("main.hcl"), ""))
		}
		r := a.apply("--yes").changed(mainCluster)
		equal(t, "the plan names the other tool's key", strings.Contains(r.text(), "ca-key.pem on host."), withKey)
		a.converged()
		a.ms.letsIn(t, "the other tool's certificate", &a.client, false)
		equal(t, keptKey, get(t, a.ms.secureClient(t), keptKey), "yes")
		equal(t, "one CA for both sides", string(a.ms[0].authority("ca").cert) == string(a.ms[0].authority("peer-ca").cert), false)
	}
}

// The API server reads its CA only when it starts, so it would fail at its next connection without the reloads.
func TestKubernetesOutlivesARotation(t *testing.T) {
	t.Parallel()
	c := changingInLab(t)
	control, endpoints := c.lab.Hosts[0], []string{}
	for _, m := range c.ms {
		endpoints = append(endpoints, m.secureURL())
	}
	certificate := func(lines ...string) string {
		return block("etcd_certificate", "kube-apiserver", append(lines, inCluster, on(control), set("directory", "/srv/pki"))...)
	}
	c.create(changeFiles{version: rig.V36, more: certificate()})
	k := control.StartKube(t, "kube-apiserver", "--etcd-servers="+strings.Join(endpoints, ","),
		"--etcd-cafile=/srv/pki/ca.crt", "--etcd-certfile=/srv/pki/client.crt", "--etcd-keyfile=/srv/pki/client.key")
	old := keyPair{control.ReadFile("/srv/pki/client.crt"), control.ReadFile("/srv/pki/client.key")}

	finish := useKubernetes(t, k)
	c.use(changeFiles{version: rig.V36, tls: "ca_generation = 2", more: certificate(`reload = ["kube-apiserver"]`)}).apply().changed(mainCluster)
	rig.Eventually(t, patience, "the API server to be ready", func() error { return k.Do(http.MethodGet, "/readyz", nil, nil) })
	finish()
	c.ms.letsIn(t, "the API server's old certificate", &old, false)
	equal(t, "starts of the API server", control.Sh("journalctl -o cat -u kube-apiserver | grep -c '^Started'"), "3")
}

func TestARotationWaitsForAStranger(t *testing.T) {
	t.Parallel()
	f := changeFiles{version: rig.V36}
	c := changingHere(t).create(f)
	rig.Eventually(t, patience, "etcd to take a new member", func() error {
		r := c.ctl("member", "add", "stranger", "--learner", "--peer-urls", "https://127.0.0.1:1")
		return unless(r.code == 0, "%s", r.stderr)
	})
	f.tls = "ca_generation = 2"
	c.use(f).apply().exits(1).advises(advice.Words("which is not in the files: declare that member"))
	c.inPhase("trust_both", 1, 2, 1, 2)

	for _, name := range []string{"rotation.json", "history.json"} {
		file := c.pathOn(c.ms[1], c.ms[1].file(name))
		c.put(file, []byte("{"))
		c.leavesAlone(func() { c.apply().exits(1).advises(advice.Words("from what the other members have")).says(name) })
		must(t, os.Remove(file))
	}
	c.isWell("--prune", "--yes")
	c.inPhase("", 2, 2)
	left, err := filepath.Glob(c.pathOn(c.ms[0], "/etc/etcdform/*/rotation.json"))
	must(t, err)
	equal(t, "files of the rotation", left, nil)
}
