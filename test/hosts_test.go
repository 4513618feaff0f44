package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// Each host applies only its own member, as under Chef, so no run sees the whole cluster in its files.
func TestOneMemberOnEachHost(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	var operators []*operator
	for _, h := range lab.Hosts {
		operators = append(operators, onHost(t, h, "root"))
	}
	configure := func(t *testing.T, i int, attributes ...string) *operator {
		return operators[i].in(t).configure(ms.service(i, attributes...))
	}

	step(t, "one after another", func(t *testing.T) {
		for i, m := range ms {
			r := configure(t, i, "ignore_failure = true").apply().exits(0)
			ended := time.Now()
			if i == 0 {
				r.has(m.address(), "waiting").says("quorum|peer", "etcd1|"+ms[1].ip, "etcd2|"+ms[2].ip)
			}
			var log []time.Time
			rig.Eventually(t, patience, "the log of "+m.name, func() error {
				log = m.logged("")
				return unless(len(log) > 0, "it is empty")
			})
			if took := ended.Sub(log[0]); took > 10*time.Second {
				t.Errorf("the run ended %s after %s started", took, m.name)
			}
		}
		put(t, ms.client(t), "/kept", "yes")
		ms.serve(t, "/kept", "yes")
		for _, o := range operators {
			o.in(t).converged()
		}
	})

	step(t, "a key from another machine", func(t *testing.T) {
		o := inLab(t, lab).configure(block("etcd_key", "/remote", set("host", ms[1].ip), set("value", "yes")))
		o.apply().changed(`etcd_key["/remote"]`)
		ms.serve(t, "/remote", "yes")
		o.converged()
	})

	step(t, "no restart with one of three down", func(t *testing.T) {
		ms[2].host.Sh("systemctl stop " + ms[2].unit())
		pid := ms[0].pid()
		configure(t, 0, "max_txn_ops = 200", "service_timeout = 5").apply().exits(1).says("quorum", "etcd2")
		equal(t, "process of etcd0", ms[0].pid(), pid)
		ms[:2].serve(t, "/kept", "yes")
		operators[2].in(t).apply().changed(ms[2].address())
	})

	step(t, "hosts that apply at once take turns", func(t *testing.T) {
		w := startWriter(t, ms.client(t))
		began := time.Now()
		var runs []*process
		for i := range ms {
			runs = append(runs, configure(t, i, "max_txn_ops = 200").start("apply", "--json"))
		}
		for i, run := range runs {
			run.wait().changed(ms[i].address())
			ms[i].startedWith(t, "cmdline", "--max-txn-ops=200")
		}
		w.finish()
		ms.tookTurns(t, began)
	})

	step(t, "a wiped member joins once it is added again", func(t *testing.T) {
		m, c := ms[2], ms[:2].client(t)
		old := memberIDs(t, c)[m.name]
		wipe(m)
		configure(t, 2, "max_txn_ops = 200").apply().exits(1).says("data", "member (remove|add)")
		staysDown(t, m)

		for _, command := range []string{
			fmt.Sprintf("member remove %x", old),
			"member add " + m.name + " --peer-urls " + m.peerURL(),
		} {
			// etcd refuses a change of membership until its peers have been connected for some seconds.
			awaitScript(t, ms[0].host, command, "etcdctl --endpoints "+ms[0].clientURL()+" "+command)
		}
		o := configure(t, 2, "max_txn_ops = 200", set("initial_cluster_state", "existing"))
		o.apply().changed(m.address())
		ms.serve(t, "/kept", "yes")
		if ids := memberIDs(t, c); len(ids) != 3 || ids[m.name] == old {
			t.Fatalf("members are %x, want three, and a new ID in place of %x", ids, old)
		}
		o.converged()
	})

	step(t, "a denied lock keeps the restart pending", func(t *testing.T) {
		m := ms[0]
		enableAuth(t, ms.client(t))
		pid := m.pid()
		configure(t, 0, "max_txn_ops = 300").apply().exits(1).says("username", "password")
		equal(t, "process of etcd0", m.pid(), pid)

		o := configure(t, 0, "max_txn_ops = 300", asRoot)
		o.apply("--verbose").changed(m.address()).hides(rootPassword)
		m.startedWith(t, "cmdline", "--max-txn-ops=300")
		equal(t, "places that hold the password", m.host.Sh(`
			grep -rlsa `+rootPassword+` /etc/systemd/system /etc/etcdform /run/etcdform `+o.dir+`/.etcdform /proc/`+m.pid()+`/{cmdline,environ} || true
			journalctl --all | grep `+rootPassword+` || true`), "")
		o.converged()
	})
}
