package test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

const appCertificate = "etcd_certificate.app"

func appCertificateWith(attributes ...string) string {
	return block("etcd_certificate", "app", append([]string{inCluster}, attributes...)...)
}

// clientCertificates reads the output of status --json for one cluster.
func (r *result) clientCertificates() map[string]clientCertificateStatus {
	r.t.Helper()
	var status struct {
		Clusters []struct{ Certificates []clientCertificateStatus }
	}
	r.decode(&status)
	byAddress := map[string]clientCertificateStatus{}
	for _, c := range status.Clusters[0].Certificates {
		byAddress[c.Address] = c
	}
	return byAddress
}

type clientCertificateStatus struct {
	Address, File, Detail string
	Expiry                *time.Time
}

func TestClientFilesWithChosenNames(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	cluster, dir := ms.cluster(quickElections), filepath.Join(o.dir, "tls")
	named := func(name string) []string {
		return []string{set("directory", "tls"), set("cert_file", name+".crt"), set("key_file", name+".key")}
	}
	web := block("etcd_certificate", "web", append(named("web"), inCluster)...)
	holds := func(names ...string) {
		t.Helper()
		found, err := fs.Glob(os.DirFS(dir), "*.*")
		must(t, err)
		equal(t, "files", strings.Join(found, " "), strings.Join(names, " "))
	}
	o.configure(cluster).apply().changed(mainCluster)

	// A block that connects with the files is planned before they exist, and applied after.
	key := block("etcd_key", "/wired", set("value", "yes"), "endpoints = etcd_cluster.main.endpoints",
		"ca_file = etcd_certificate.app.ca_file", "cert_file = etcd_certificate.app.cert_file", "key_file = etcd_certificate.app.key_file")
	o.configure(key, cluster, appCertificateWith(named("one")...), web)
	// The plan comes from another checkout, where the relative directory is another.
	saved := filepath.Join(o.dir, "saved.plan")
	o.typed("mkdir ../other; cp main.hcl ../other; etcdform plan ../other --json --out "+saved).changed(appCertificate, `etcd_key["/wired"]`)
	equal(t, "status", o.run("status", "--json").exits(0).clientCertificates()[appCertificate].Detail, dir+"/one.crt does not exist")
	o.apply("--plan", saved).changed(appCertificate, `etcd_key["/wired"]`)
	holds("ca.crt", "one.crt", "one.key", "web.crt", "web.key")
	o.ctl("get", "/wired").exits(0).says("yes")
	o.hasNothingToPrune()

	o.configure(cluster, appCertificateWith(append(named("one"), `validity = "500d"`, `renew_before = "400d"`)...), web, key)
	expired := leaf("web")
	expired.NotAfter = time.Now().Add(-time.Hour)
	o.write("tls/web.crt", string(keyPair{}.issue(t, expired).cert))
	o.run("status").exits(0).says(`app on .*: valid until .*\n! it is due for renewal`, `web on .*: was valid until .*\n! it has expired`)

	// A renamed key is reported until it is pruned, and stays if the new one cannot be written.
	o.configure(cluster, appCertificateWith(append(named("two"), set("owner", "no-such-user"))...), web, key)
	o.prune().exits(1)
	holds("ca.crt", "one.crt", "one.key", "web.crt", "web.key")
	o.configure(cluster, appCertificateWith(named("two")...), web, key)
	o.apply().changed(appCertificate)
	o.run("plan").exits(0).says(`etcd_certificate.app \(formerly ".*/one.key", ".*/one.crt"\)`)
	holds("ca.crt", "one.crt", "one.key", "two.crt", "two.key", "web.crt", "web.key")
	o.prune().changed()
	holds("ca.crt", "two.crt", "two.key", "web.crt", "web.key")
	o.hasNothingToPrune()

	// The shared CA stays for as long as one block has it.
	o.configure(cluster, appCertificateWith(named("two")...), key).prune().changed("etcd_certificate.web")
	holds("ca.crt", "two.crt", "two.key")
	o.configure(cluster, appCertificateWith(named("two")...)).prune().changed(`etcd_key["/wired"]`)
	o.configure(cluster, appCertificateWith(named("three")...), web).apply().changed()
	o.destroy("--target", appCertificate).changed(appCertificate).hides("formerly")
	holds("ca.crt", "web.crt", "web.key")

	// A block's old directory is an orphan too.
	o.configure(cluster, block("etcd_certificate", "web", inCluster, set("directory", "first"))).prune().changed()
	holds()
	o.configure(cluster, block("etcd_certificate", "web", inCluster, set("directory", "tls")))
	o.run("apply").exits(0).says(`etcd_certificate.web \(formerly ".*/first"\)`)
	holds("ca.crt", "client.crt", "client.key")
	o.destroy("--delete-data").changed()
	holds()
	equal(t, "the first key exists", exists(filepath.Join(o.dir, "first/client.key")), false)
}

func TestClientsOnHosts(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 2)
	client, o := lab.Hosts[1], overSSH(t, lab, "ops")
	hosts := hostBlock(client)

	step(t, "the file of init applies", func(t *testing.T) {
		equal(t, "endpoints", o.in(t).followInit("ops@"+lab.Hosts[0].Address).stdout, "https://"+lab.Hosts[0].Address+":2379")
	})

	// Each unit notes the certificate that it finds when it starts or reloads.
	install := func(name, reload string) {
		client.WriteFile("/etc/systemd/system/"+name+".service", fmt.Appendf(nil,
			"[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStartPre=/srv/note %s start\nExecStart=/bin/sleep infinity\n%s\n", name, reload), 0o644)
	}
	client.WriteFile("/srv/note", []byte("#!/bin/sh\n[ -e /srv/refuse ] && exit 1\necho $1 $2 $(cat /srv/app/client.crt | cksum) >>/srv/notes\n"), 0o755)
	install("reloads", "ExecReload=/srv/note reloads reload")
	install("restarts", "")
	client.Sh("systemctl daemon-reload; systemctl start reloads restarts; : >/srv/notes")
	noted := func(t *testing.T, want ...string) {
		t.Helper()
		notes := client.Sh(`sed "s/ $(cksum </srv/app/client.crt)$//" /srv/notes; : >/srv/notes`)
		equal(t, "what the units did with the present certificate", notes, strings.Join(want, "\n"))
	}
	days := 100
	renewed := func(t *testing.T, more ...string) *operator {
		days++
		o.write("client.hcl", hosts+appCertificateWith(append(more, on(client), set("directory", "/srv/app"),
			set("validity", fmt.Sprint(days, "d")), `reload = ["reloads", "restarts.service", "stopped"]`)...))
		return o.in(t)
	}

	step(t, "reload", func(t *testing.T) {
		o := renewed(t)
		o.plan().exits(1).says("stopped.service").advises(advice.Words("install it first, or correct the name"))
		o.apply().exits(1)
		equal(t, "files", client.Sh("ls /srv/app 2>/dev/null || true"), "")
		install("stopped", "")
		client.Sh("systemctl daemon-reload")

		o.plan().changed(appCertificate).says(`"kind": "reload",\s*"subject": "reloads.service"`, "stopped.service is stopped, and stays")
		noted(t)
		o.apply().changed(appCertificate)
		noted(t, "reloads reload", "restarts start")
		o.apply().unchanged()
		client.Sh("chmod 0666 /srv/app/client.key")
		o.apply().changed(appCertificate)
		noted(t)
		client.Sh("rm /srv/app/ca.crt")
		o.apply().changed(appCertificate)
		noted(t, "reloads reload", "restarts start")
	})

	step(t, "a failed reload is tried again", func(t *testing.T) {
		client.Sh("touch /srv/refuse")
		renewed(t).apply().exits(1).says("the new files are written, but reloads.service")
		client.Sh("rm /srv/refuse")
		o.in(t).apply().changed(appCertificate).hides("issue_certificate")
		noted(t, "reloads reload", "restarts start")
	})

	step(t, "killed before the reload", func(t *testing.T) {
		points, _ := renewed(t).crashAt(0)
		noted(t, "reloads reload", "restarts start")
		first := slices.IndexFunc(points, func(point string) bool { return strings.Contains(point, "reloads.service") })
		_, killed := renewed(t).crashAt(first + 1)
		equal(t, "killed", killed, true)
		noted(t)
		o.in(t).apply().changed(appCertificate).hides("issue_certificate")
		noted(t, "reloads reload", "restarts start")
		o.in(t).apply().unchanged()
	})

	step(t, "a unit that stops before its reload stays stopped", func(t *testing.T) {
		client.Sh("touch /srv/refuse")
		renewed(t).apply().exits(1)
		client.Sh("rm /srv/refuse; systemctl stop reloads")
		o.in(t).apply().changed(appCertificate).says("reloads.service is stopped")
		noted(t, "restarts start")
		client.Sh("systemctl start reloads; : >/srv/notes")
		o.in(t).apply().unchanged()
	})

	step(t, "a read-only directory", func(t *testing.T) {
		client.Sh("mount --bind -o ro /srv/app /srv/app")
		renewed(t).plan().exits(1).says("/srv/app is mounted read-only")
		client.Sh("umount /srv/app")
		o.in(t).apply().changed(appCertificate)
	})

	step(t, "hosts that cannot reload", func(t *testing.T) {
		client.Sh("mv /run/systemd/system /run/systemd/hidden")
		o.in(t).plan().exits(1).says("reload needs systemd")
		client.Sh("mv /run/systemd/hidden /run/systemd/system")
		hosts = hostBlock(client, "sudo = false")
		renewed(t).plan().exits(1).says("reload needs root")
		hosts = hostBlock(client)
	})

	step(t, "status", func(t *testing.T) {
		o := renewed(t)
		expiry := pairOn(client, "/srv/app/client").parse(t).Leaf.NotAfter
		equal(t, "status", o.run("status", "--json").exits(0).clientCertificates()[appCertificate],
			clientCertificateStatus{Address: appCertificate, File: "/srv/app/client.crt", Expiry: &expiry})
		o.run("status").exits(0).says(appCertificate + " on host." + client.Name + ": valid until " + expiry.Format(time.DateOnly))

		client.Silence()
		// The login and the reading have the same deadline, and either may report it.
		o.run("status").exits(0).says("Cluster main: healthy", appCertificate+".* not known", "host."+client.Name+".*no answer .*in 5s")
	})
}
