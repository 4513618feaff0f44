package test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestSlipsDoNoHarm(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	others := block("etcd_key", "gone", inCluster, set("value", "v")) + block("etcd_key", "kept", inCluster, set("value", "v")) +
		block("etcd_certificate", "app", inCluster, set("directory", "certs")) + block("etcd_role", "gone", inCluster)
	o.configure(ms.cluster(), others).run("apply").exits(0).says("destroy --delete-data")

	step(t, "a targeted destroy spares what the target depends on", func(t *testing.T) {
		o := o.in(t)
		running := processesUnder(o.root)
		o.run("destroy", "--target", "etcd_role.kept").exits(1).says(`Did you mean etcd_role\.gone`)
		o.run("destroy", "--target", "etcd_role.gone").exits(0).says("only with --delete-data")
		o.run("destroy", "--delete-data").exits(1).says("generated CAs", "--yes")
		o.run("destroy", "--delete-data", "--target", "etcd_role.gone").exits(1).says("lose its permissions", "--yes")
		o.destroy("--delete-data", "--target", "etcd_key.gone", "--target", "etcd_certificate.app", "--target", "etcd_role.gone").
			changed("etcd_key.gone", "etcd_certificate.app", "etcd_role.gone")
		equal(t, "members running", processesUnder(o.root), running)
		equal(t, "gone", o.value("gone"), "")
		equal(t, "kept", o.value("kept"), "v")
		o.run("apply").exits(0).hides("destroy --delete-data")
	})

	step(t, "a quota below the database is refused", func(t *testing.T) {
		o.in(t).configure(ms.cluster("quota_backend_bytes = 8"), others).refuses("quota_backend_bytes is 8")
	})

	step(t, "a port clash names the member", func(t *testing.T) {
		renamed := ms[0]
		renamed.name = "renamed"
		o.in(t).configure(members{renamed}.cluster(), others).refuses("in use by member " + ms[0].name)
	})

	step(t, "a snapshot replaces only a snapshot", func(t *testing.T) {
		o := o.in(t).configure(ms.cluster(), others)
		config, snapshot := filepath.Join(o.dir, "main.hcl"), filepath.Join(o.dir, "etcd.db")
		before := readFile(t, config)
		o.save(config).exits(1).says("not a snapshot")
		o.save(o.dir).exits(1).says("not a snapshot")
		after := readFile(t, config)
		equal(t, "the configuration", string(after), string(before))
		o.save(snapshot).exits(0)
		o.save(snapshot).exits(0)
	})
}

func TestDeletingTheDataOfAStoppedServer(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	for _, c := range []struct{ name, server, via string }{
		{"cluster", ms.cluster(), inCluster},
		{"service", ms.services(), fmt.Sprint("port = ", ms[0].clientPort)},
	} {
		step(t, c.name, func(t *testing.T) {
			o := onThisMachine(t).configure(c.server, block("etcd_key", "k", c.via, set("value", "v")),
				block("etcd_prefix", "/p/", c.via, "values = { a = 1 }"), block("etcd_role", "r", c.via))
			o.apply().changed()
			o.destroy().changed()
			// With no terminal to ask on, this shows the plan and stops.
			o.run("destroy", "--delete-data").exits(1).says("--yes").hides("fail")
			o.destroy("--delete-data").changed()
		})
	}
}

func TestPruneKnowsOtherNames(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	certificate := func(name string) string { return block("etcd_certificate", name, inCluster, set("directory", name)) }
	o.configure(ms.cluster(), certificate("old")).apply().changed()
	must(t, os.Symlink("old", filepath.Join(o.dir, "link")))
	o.configure(ms.cluster(), certificate("link")).prune().exits(0)
	_, err := os.Stat(filepath.Join(o.dir, "link/client.key"))
	must(t, err)
	o.converged()

	other := onThisMachine(t)
	other.configure(block("backend", "etcd", `endpoints = ["http://localhost:1"]`, set("prefix", "/team/x/")),
		block("etcd_prefix", "/team/", `endpoints = ["http://127.0.0.1:1"]`, "values = { a = 1 }", "prune = true"))
	other.run("validate").exits(1).says("holds the record")
}
