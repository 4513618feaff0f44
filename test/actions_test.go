package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

func TestActions(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 1)
	m := ms[0]
	o := onHost(t, h, "root")
	act := func(action string) {
		t.Helper()
		o.configure(ms.services(set("action", action))).apply().changed(m.address())
	}

	act("create")
	h.Sh("etcd --version")
	equal(t, "members running after create", h.Sh(processesScript), "")
	o.converged()

	act("start")
	put(t, ms.client(t), "/kept", "yes")
	o.converged()

	pid := m.pid()
	act("restart")
	if m.pid() == pid {
		t.Fatal("restart kept the process")
	}
	ms.serve(t, "/kept", "yes")

	act("stop")
	equal(t, "members running after stop", h.Sh(processesScript), "")
	equal(t, "unit after stop", m.property("LoadState"), "loaded")
	o.converged()

	act("start")
	act("delete")
	equal(t, "members running after delete", h.Sh(processesScript), "")
	equal(t, "unit after delete", m.property("LoadState"), "not-found")
	h.Sh("test -s " + m.dataDir() + "/member/snap/db")
	o.converged()

	// The other names of a service and an installation mean the same member and the same etcd.
	for _, kind := range []string{"etcd_service_manager", "etcd_service_manager_systemd"} {
		installation := block("etcd_installation_binary", "default")
		as := func(action string) string { return kind + ms.services(set("action", action))[len("etcd_service"):] }
		o.configure(installation, as("start")).apply().changed(kind + "." + m.name)
		ms.serve(t, "/kept", "yes")
		o.configure(installation, as("delete")).apply().changed(kind + "." + m.name)
	}

	o.configure(block("etcd_installation", "default", set("action", "delete"))).apply().changed()
	equal(t, "installed files", h.Sh("ls -d /opt/etcdform /usr/local/bin/etcd* 2>/dev/null || true"), "")
	o.converged()
}
