package test

import (
	"testing"

	"github.com/etcdform/etcdform/test/rig"
)

// A cluster of one is the case that etcd does not catch: it would create an empty cluster and serve it.
func TestMemberKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 1)
	m := ms[0]
	o := onHost(t, h, "root")
	o.configure(ms.services()).apply().changed()
	put(t, ms.client(t), "/kept", "yes")

	step(t, "another data_dir is refused", func(t *testing.T) {
		// ignore_failure does not cover a refusal.
		o.in(t).configure(ms.services(set("data_dir", "/var/lib/etcd/elsewhere"), "ignore_failure = true")).refuses("data_dir", m.dataDir())
	})

	step(t, "another peer URL is refused", func(t *testing.T) {
		moved := membersOn(h, 1)
		moved[0].peerPort++
		o.in(t).configure(moved.services()).refuses("peer", "2381")
	})

	step(t, "destroy keeps the data", func(t *testing.T) {
		o := o.in(t).configure(ms.services())
		o.leavesAlone(func() { o.run("destroy").exits(1).says("--yes") })
		o.destroy().changed()
		equal(t, "members left running", h.Sh(processesScript), "")
		o.apply().changed()
		ms.serve(t, "/kept", "yes")
	})

	step(t, "no start on wiped data", func(t *testing.T) {
		wipe(m)
		staysDown(t, m)
		o.in(t).apply().exits(1).says("--recreate-empty")
		h.Boot()
		staysDown(t, m)
	})

	step(t, "recreate empty", func(t *testing.T) {
		o := o.in(t)
		o.apply("--refound", m.name).changed(m.address())
		ms.serve(t, "/kept", absent)
		o.converged()
		// The new cluster is guarded as the old one was.
		wipe(m)
		staysDown(t, m)
	})
}

func wipe(m member) {
	m.host.Sh("systemctl stop " + m.unit() + "; find " + m.dataDir() + " -mindepth 1 -delete")
}

// staysDown starts a wiped member by hand. etcd makes member/ first of all, so its absence shows that etcd never ran.
func staysDown(t *testing.T, m member) {
	t.Helper()
	m.host.Sh("timeout 20 systemctl start " + m.unit() + " || true")
	equal(t, "data of "+m.name, m.host.Sh("find "+m.dataDir()+" -name member"), "")
	equal(t, "members running", m.host.Sh(processesScript), "")
}
