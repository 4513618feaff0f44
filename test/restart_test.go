package test

import (
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

func TestRestarts(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 3)
	o := onHost(t, h, "root")
	o.configure(ms.services()).apply().changed()

	step(t, "auto_restart off leaves them pending", func(t *testing.T) {
		o := o.in(t).configure(ms.services("max_txn_ops = 200", "auto_restart = false"))
		running := h.Sh(processesScript)
		r := o.apply().exits(0)
		for _, m := range ms {
			r.has(m.address(), "waiting")
		}
		o.run("plan").exits(0).says("restart")
		o.run("plan", "--detailed-exitcode").exits(2)
		equal(t, "processes", h.Sh(processesScript), running)
	})

	// The units are written already, as after a run that died, so only the processes show what is left to do.
	step(t, "a changed setting rolls", func(t *testing.T) {
		o := o.in(t).configure(ms.services("max_txn_ops = 200"))
		o.leavesAlone(func() { o.run("plan").exits(0).says("restart", "max.txn.ops") })
		w := startWriter(t, ms.client(t))
		began := time.Now()
		o.apply().changed(ms[0].address(), ms[1].address(), ms[2].address())
		w.finish()
		ms.tookTurns(t, began)
		for _, m := range ms {
			m.startedWith(t, "cmdline", "--max-txn-ops=200")
		}
		o.converged()
	})

	step(t, "a setting that makes etcd exit is rolled back", func(t *testing.T) {
		o := o.in(t)
		pids := []string{ms[0].pid(), ms[1].pid(), ms[2].pid()}
		w := startWriter(t, ms.client(t))
		// ignore_failure must not let the roll go on to the next member.
		o.configure(ms.services("max_txn_ops = 200", exitsAtOnce, "ignore_failure = true"))
		o.apply().says("flag provided but not defined")
		w.finish()
		touched := 0
		for i, m := range ms {
			if m.pid() != pids[i] {
				touched++
			}
		}
		equal(t, "members that were restarted", touched, 1)
		o.configure(ms.services("max_txn_ops = 200")).converged()
	})

	step(t, "bootstrap settings restart nothing", func(t *testing.T) {
		running := h.Sh(processesScript)
		o.in(t).configure(ms.services("max_txn_ops = 200", set("initial_cluster_state", "existing"), set("initial_cluster_token", "other"))).
			apply().exits(0)
		equal(t, "processes", h.Sh(processesScript), running)
	})
}

func TestMemberThatExitsFailsTheRun(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	o := onThisMachine(t)
	broken := ms.services(exitsAtOnce)

	began := time.Now()
	o.configure(broken).apply().exits(1).has(ms[0].address(), "failed").says("flag provided but not defined")
	if took := time.Since(began); took > time.Minute {
		t.Errorf("took %s: a timeout was waited out", took)
	}

	o.configure(ms.services(), ms.key("/kept", set("value", "yes"))).apply().changed()
	o.configure(broken).apply().exits(1).says("flag provided but not defined")
	ms.serve(t, "/kept", "yes")
}

func TestExitReasonComesFromALogFile(t *testing.T) {
	t.Parallel()
	h := rig.NewLab(t, 1).Hosts[0]
	ms := membersOn(h, 1)
	h.WriteFile("/etc/jwt.pem", []byte("no key\n"), 0o644)
	toFile := `log_outputs = ["/var/log/etcd/etcd0.log"]`
	o := onHost(t, h, "root")
	o.configure(ms.services(toFile, set("auth_token", "jwt,priv-key=/etc/jwt.pem,sign-method=RS256"))).
		apply().exits(1).says("exited: .*must be a PEM encoded")
	o.configure(ms.services(toFile, exitsAtOnce)).
		apply().exits(1).says("exited: flag provided but not defined")
}

func TestStoppedMemberIsPutBack(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	o.configure(ms.services()).apply().changed()
	o.configure(ms.services(set("action", "stop"))).apply().changed()
	o.configure(ms.services(exitsAtOnce)).apply().exits(1).says("flag provided but not defined", "rolled back")
	o.configure(ms.services()).converged()
}
