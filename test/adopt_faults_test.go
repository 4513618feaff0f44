package test

import (
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// Each kind of owner is disarmed in its own way. A cluster of one has no quorum while it is down.
func TestTakeoverKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	type owner struct {
		name    string
		hosts   int
		build   func(*testing.T, *rig.Lab) layout
		options []rig.Option
	}
	for _, o := range sampleOf(t, 1, []owner{
		{"unit", 3, kubespray, nil},
		{"unit of the same name", 1, cookbook, nil},
		{"wrapper", 1, kubesprayUnderDocker, []rig.Option{rig.WithDocker}},
		{"container of the same name", 1, cookbookUnderDocker, []rig.Option{rig.WithDocker}},
	}) {
		t.Run(o.name, func(t *testing.T) {
			if allSteps() {
				t.Parallel()
			}
			lab := rig.NewLab(t, o.hosts, o.options...)
			a, used := adoption{operator: overSSH(t, lab, "root"), lab: lab}, false
			a.crashing = []string{"apply", "--yes"}
			var w *writer
			killedAtSteps(t, a.operator, func(t *testing.T) {
				if a = a.during(t); used {
					startOver(a.operator, lab)
					a.forget()
				}
				a, used = a.of(o.build(t, lab)), true
				a.imports()
				w = startWriter(t, a.connect(a.ms...))
			}, func(*testing.T) {
				a.apply("--yes").exits(0)
				w.finish()
				a.isTakenOver()
			})
		})
	}
}

func TestARollbackKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	for _, words := range sampleOf(t, 1, []string{"rolling back to", "restoring"}) {
		t.Run(words, func(t *testing.T) {
			a := toAdopt(t, rig.NewLab(t, 1), cookbook)
			imported, before := a.imports(), a.ms[0].host.Sh(ownerFiles)
			a.with(exitsAtOnce, `run_user = "daemon"`).killedOn(words, "--yes")
			a.apply("--yes").exits(1).says("rolled back to")
			a.isTheSame()
			equal(t, "the files", a.ms[0].host.Sh(ownerFiles), before)

			a.killedOn(words, "--yes")
			a.configure(imported).apply("--yes").exits(0)
			a.isTakenOver()
		})
	}
}

func TestTakeoverInTrouble(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), kubespray)
	hosts := a.lab.Hosts

	step(t, "import names the hosts that it needs", func(t *testing.T) {
		a := a.during(t)
		r := a.importing("--out main.hcl" + hostFlags(hosts[1])).exits(1).says("etcd1 at https://" + hosts[0].Address)
		r.advises(advice.Words("For members on other hosts, add this to the command"))
		_, more, _ := strings.Cut(r.stderr, "command:")
		more, _, _ = strings.Cut(strings.TrimSpace(more), "\n")
		a.importing("--out main.hcl" + hostFlags(hosts[1]) + " " + more).exits(0)
		a.forget()
	})

	step(t, "a member that a script starts must run", func(t *testing.T) {
		a, h := a.during(t), hosts[2]
		h.WriteFile("/srv/start", []byte("#!/bin/sh\nexec /usr/local/bin/etcd\n"), 0o755)
		h.Sh("sed -i 's|^ExecStart=.*|ExecStart=/srv/start|' /etc/systemd/system/etcd.service; systemctl daemon-reload; systemctl stop etcd")
		a.importing("--out main.hcl" + hostFlags(hosts...)).exits(1).advises(advice.Words(", start it as before"))
		h.Sh("systemctl start etcd")
		a.imports()
		a.forget()
		h.Sh("sed -i 's|^ExecStart=.*|ExecStart=/usr/local/bin/etcd|' /etc/systemd/system/etcd.service; systemctl daemon-reload")
	})

	step(t, "a stopped member is read from its files, and no other is stopped meanwhile", func(t *testing.T) {
		a := a.during(t)
		hosts[2].Sh("systemctl stop etcd")
		has(t, a.imports(), `This member is stopped`, `election_timeout = 2500`)
		a.plan().clusterSteps("save a snapshot", "take over etcd3", "take over", "transfer", "take over")
		hosts[2].Crash()
		a.restartsNobody(func() { a.apply("--yes").exits(1) })
		hosts[2].Boot()
		a.isTheSame()
	})

	step(t, "force-new-cluster is left on, and the takeover fails", func(t *testing.T) {
		a := a.during(t)
		for _, h := range hosts {
			h.Sh("echo ETCD_FORCE_NEW_CLUSTER=true >>/etc/etcd.env")
		}
		a.forget()
		imported := a.imports()
		has(t, imported, `Not carried over: force-new-cluster`)
		lacks(t, imported, `force_new_cluster`)
		a.with(exitsAtOnce).apply("--yes").exits(1).advises(advice.Words("and would split the cluster. Correct the cause, and apply again"))
		a.configure(imported)
		a.killedOn("transfer leadership", "--yes")

		a.run("status").exits(0).says("still belongs to etcd.service")
		a.typed("mkdir elsewhere; cd elsewhere; etcdform import --out main.hcl" + hostFlags(hosts...)).exits(1).
			advises(advice.Words("finish the takeover with `etcdform apply`"))
		a.apply("--yes").changed(mainCluster)
		a.isTakenOver()
		equal(t, "members", len(memberIDs(t, a.connect(a.ms...))), 3)
	})

	step(t, "the old owner comes back", func(t *testing.T) {
		a, m := a.during(t), a.ms[0]
		m.host.Sh("sed -i /FORCE_NEW/d /etc/etcd.env; rm -r /etc/systemd/system/etcd.service.d; systemctl daemon-reload; systemctl enable etcd")
		pid := m.pid()
		a.apply("--yes").changed(mainCluster).says("disarm etcd.service again")
		equal(t, "the member's process", m.pid(), pid)

		m.host.Sh(strings.ReplaceAll(manual.Guide(t, "adopt").Under("Going back").Code("sh"), "MEMBER", m.name))
		a.isTheSame()
		a.apply("--yes").changed(mainCluster).says("take over etcd1")
		a.isTakenOver()
	})

	step(t, "takeover.json is damaged, or newer", func(t *testing.T) {
		a, m := a.during(t), a.ms[0]
		m.host.WriteFile(m.file("takeover.json"), []byte(`{"format": 2}`), 0o600)
		a.refuses("written by a newer etcdform")
		m.host.WriteFile(m.file("takeover.json"), []byte(`{"for`), 0o600)
		a.apply("--yes").exits(1).advises(advice.Words("delete it to go on without"))
		m.host.Sh("rm " + m.file("takeover.json"))
		a.isTakenOver()
	})
}

func TestAdoptWithoutALostMember(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), cookbook)
	a.ms[2].host.Crash()
	a.ms, a.lab.Hosts = a.ms[:2], a.lab.Hosts[:2]
	a.before = a.facts()
	r := a.importing("--out main.hcl" + hostFlags(a.lab.Hosts...)).exits(1).advises(advice.Words("Only if a member is lost for good, remove it first"))
	h := a.ms[0].host
	h.Install(rig.Etcd(t, a.version)+"/etcdctl", "/usr/bin/etcdctl")
	rig.Eventually(t, patience, "the removal", func() error {
		_, err := h.Try("export ETCDCTL_ENDPOINTS=" + a.ms[0].clientURL() + "; " + strings.Split(r.stderr, "`")[1])
		return err
	})
	a.imports()
	// Both members are needed for a quorum, and the leader, if it still waits for the lost host, does not end until it is killed.
	a.outage = 12 * time.Second
	a.takesOver()
}

func TestAdoptWithADamagedMember(t *testing.T) {
	t.Parallel()
	a := toAdopt(t, rig.NewLab(t, 3), kubespray)
	w := startWriter(t, a.connect(a.ms...))
	victim{host: a.ms[2].host, unit: a.unit, dataDir: a.dataDir}.sh("dd if=/dev/zero of=member/snap/db bs=4096 count=2 conv=notrunc")
	a.imports()
	r := a.apply("--yes").exits(1)
	equal(t, "the member to replace", r.toReplace(), "etcd3")
	a.typeAsTold(r)
	a.apply("--yes").changed(mainCluster)
	w.finish()
	a.before.MemberIDs[2] = a.facts().MemberIDs[2]
	a.isTakenOver()
	a.survivesAReboot()
}

func TestAdoptCreatesNoCluster(t *testing.T) {
	t.Parallel()
	c, ms := liveCluster{operator: onThisMachine(t)}, freeMembers(t, 1)
	c.declare(ms, set("adopt", "cdf818194e3a8c32")).apply().exits(1).advises(advice.Words("or remove adopt to create an empty cluster"))
	equal(t, "members running", len(c.running()), 0)
	c.bootstrap(ms).consistsOf(ms)
}
