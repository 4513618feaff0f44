package test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/manual"
	"github.com/etcdform/etcdform/test/rig"
)

// onMember runs a member command.
func (o *operator) onMember(verb string, m member, args ...string) *result {
	o.t.Helper()
	return o.run("member "+verb, append(args, "--name", m.name, "--json")...)
}

func TestMemberCommands(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveCluster{operator: onThisMachine(t)}
	c.declare(ms)
	c.onMember("drain", ms[0]).exits(1).advises(advice.Words("does not exist yet: create it with"))
	c.run("logs", "--name", "etcd0").exits(1).says("never been installed")
	c = c.bootstrap(ms).keeping()
	ids := c.consistsOf(ms)

	step(t, "mistakes", func(t *testing.T) {
		c := c.during(t)
		c.leavesAlone(func() {
			c.run("member drain").exits(1).says("name the member with --name")
			c.run("member restart", "--name", "").exits(1).says("name the member")
			c.run("member replace", "--name", "nobody").exits(1).says(`no member "nobody" in the files, only etcd0, etcd1, etcd2`)
			c.run("logs", "--name", "nobody").exits(1).says("only etcd0, etcd1, etcd2")
			c.run("logs", "--name", "etcd0", "--follow", "--json").exits(1).says("cannot go with")
			c.onMember("resume", ms[0]).unchanged()
		})
	})

	c.edit("restart", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		before := c.running()
		// An edit reaches only the member that is restarted.
		c.declare(ms, "max_txn_ops = 200", "auto_restart = false")
		c.onMember("restart", ms[1]).changed(mainCluster).clusterSteps("restart etcd1.*its settings changed")
		equal(t, "members restarted", c.restartedSince(before), 1)
		before = c.running()
		c.run("member restart", "--json").changed(mainCluster).
			clusterSteps("restart etcd1.*as requested", "restart etcd2", "transfer leadership", "restart etcd0")
		equal(t, "members restarted", c.restartedSince(before), 3)
		c.converged()
		equal(t, "IDs", c.consistsOf(ms), ids)
	})

	c.edit("drain and resume", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[0])
		c.onMember("drain", ms[0]).changed(mainCluster).says(`transfer leadership[\s\S]*drain etcd0.*2 of 3 voters stay up`)
		c.onMember("drain", ms[0]).unchanged()
		equal(t, "health", c.run("status", "--json", "--wait", "300ms").exits(1).health()["etcd0"], "drained")
		c.leavesAlone(func() {
			c.colleague().apply().says("it is drained").unchanged()
			for _, verb := range []string{"drain", "restart", "replace"} {
				c.onMember(verb, ms[1]).exits(1).says("cannot "+verb+" etcd1: etcd0 is down", "quorum_at_risk", "member resume --name etcd0")
			}
			c.onMember("restart", ms[0]).exits(1).says("is drained")
			c.declare(ms, "max_txn_ops = 300").apply("--no-disruption").exits(0).has(mainCluster, "waiting")
		})
		waiting := c.start("status", "--wait", "2m")
		c.typeAsTold(c.apply().exits(1).advises(advice.Words("run this when its host is ready")))
		waiting.wait().exits(0)
		c.isWell()
		equal(t, "IDs", c.consistsOf(ms), ids)
	})

	step(t, "a drained member is needed", func(t *testing.T) {
		c := c.during(t)
		c.onMember("drain", ms[0]).changed(mainCluster)
		c.killMember(ms[1])
		c.onMember("drain", ms[2]).exits(1).advises(advice.Words("start the stopped members with"))
		must(t, os.RemoveAll(c.dataFiles("etcd1/member")[0]))
		c.apply().exits(1).says("a drained member may be needed").hides("restore")
		c.typeAsTold(c.run("status").exits(1).advises(advice.Words("Run this to end the drain")))
		c.onMember("restart", ms[1]).exits(1).advises(advice.Words("with its data in place"))
		c.isWell()
	})

	c.edit("replace the leader", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[2])
		before := c.running()
		c.onMember("replace", ms[2]).changed(mainCluster).
			clusterSteps("transfer leadership", "remove member etcd2", "uninstall etcd2", "add etcd2", "start etcd2", "promote etcd2")
		equal(t, "members restarted", c.restartedSince(before), 1)
		equal(t, "it keeps its ID", c.consistsOf(ms)["etcd2"] == ids["etcd2"], false)
		equal(t, "copies of its old data", len(c.dataFiles("etcd2/member.aside-*/wal")), 1)
		c.converged()
	})

	step(t, "all are stopped", func(t *testing.T) {
		c := c.during(t)
		c.killLocal(ms...)
		c.ctl("get", keptKey).exits(1).advises(advice.Words("it does not run: apply starts it"))
		c.isWell()
	})

	step(t, "logs", func(t *testing.T) { c.during(t).logsFollow(ms[0]) })

	step(t, "a restore ends a drain", func(t *testing.T) {
		c := c.during(t)
		c.onMember("drain", ms[0]).changed(mainCluster)
		c.run("snapshot save", "--file", c.dir+"/etcd.db").exits(0)
		c.run("snapshot restore", "--file", c.dir+"/etcd.db", "--yes").exits(0)
		c.isWell()
	})
}

// logsFollow checks that logs shows a member's last lines, and then each new line once, also across a restart.
func (c liveCluster) logsFollow(m member) {
	t := c.t
	var document struct{ Lines []string }
	c.run("logs", "--name", m.name, "--lines", "3", "--json").exits(0).decode(&document)
	equal(t, "lines", len(document.Lines), 3)

	const ready = "ready to serve client requests"
	following, again := *c.operator, &watchedOutput{text: ready, seen: make(chan struct{})}
	begun := &watchedOutput{text: "\n", seen: make(chan struct{})}
	following.command = func(name string, args ...string) *exec.Cmd {
		cmd := c.command(name, args...)
		cmd.Stdout = io.MultiWriter(begun, again)
		return cmd
	}
	p := following.start("logs", "--name", m.name, "--lines", "1", "--follow")
	await := func(w *watchedOutput) {
		select {
		case <-w.seen:
		case <-time.After(patience):
			p.kill()
			p.wait().fail("want %q", w.text)
		}
	}
	await(begun)
	c.onMember("restart", m).exits(0)
	await(again)
	// Two more rounds of reading would show a line that is read twice.
	time.Sleep(time.Second)
	must(t, p.cmd.Process.Signal(syscall.SIGINT))
	equal(t, "starts in the log", strings.Count(p.wait().exits(0).stdout, `"msg":"Running: "`), 1)
}

func TestWhatCannotBeDrained(t *testing.T) {
	t.Parallel()
	all := freeMembers(t, 3)
	c := liveOnThisMachine(t, all[:1]).keeping()
	c.onMember("replace", all[0]).exits(1).says("only voter")
	c.onMember("drain", all[0]).exits(1).advises(advice.Words("can spare a member: add member blocks"))
	c.declare(all).apply().changed(mainCluster)
	c.onMember("drain", all[0]).changed(mainCluster)
	// A drained member that leaves the files is removed like any other.
	c.declare(all[1:])
	c.isWell()
	c.consistsOf(all[1:])

	service := freeMembers(t, 1)
	service[0].name = "alone"
	c.write("service.hcl", service.services())
	c.run("logs", "--name", "etcd1").exits(0)
	c.onMember("restart", service[0], "--cluster", service[0].address()).exits(1).advises(advice.Words("is a service: set its action"))
	c.write("service.hcl", service.services(set("action", "restart")))
	c.apply().changed(service[0].address())

	other := freeMembers(t, 2)[1]
	c.write("other.hcl", block("host", "far", set("address", "127.0.0.1"), "port = 1")+block("etcd_cluster", "other", other.block("on = host.far")))
	c.run("logs", "--name", "etcd1").exits(1).advises(advice.Words("choose its cluster with"))
	c.run("logs", "--name", "etcd1", "--cluster", "main").exits(0).says("etcd1")
	c.run("status", "--cluster", "main").exits(0).hides("other")
	must(t, os.Remove(c.dir+"/other.hcl"))
}

func TestMemberCommandsKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	c, ms := toKill(t, 3)
	c = c.bootstrap(ms).keeping()
	verbs := []string{"drain", "resume", "replace", "restart"}
	if !allSteps() {
		at := testRandom(t).IntN(len(verbs))
		verbs = verbs[at : at+1]
	}
	for _, verb := range verbs {
		c.edit(verb, ms, func(t *testing.T, c liveCluster) {
			c.crashing = []string{"member " + verb, "--name", ms[0].name}
			killedAtSteps(t, c.operator, func(t *testing.T) {
				if c.during(t).lead(ms, ms[0]); verb == "resume" {
					c.in(t).onMember("drain", ms[0]).exits(0)
				}
			}, func(t *testing.T) {
				c := c.during(t)
				c.onMember(verb, ms[0]).exits(0)
				if verb == "drain" {
					c.converged()
					equal(t, "members running", len(c.running()), 2)
					c.onMember("resume", ms[0]).exits(0)
				}
				c.consistsOf(ms)
				c.isWell()
			})
		})
	}
}

// The loop is the one in the manual.
func TestRebootingEachHost(t *testing.T) {
	t.Parallel()
	c, _ := bareHosts(t, 3)
	ms := membersNamed(c.lab.Hosts, "etcd%d")
	c = c.bootstrap(ms, "confirm = true").keeping()
	loop := manual.Guide(t, "patching").Code("sh")
	sshConfig := fmt.Sprintf("User ops\nIdentityFile %s\nUserKnownHostsFile %s\n", c.lab.KeyFile, c.lab.KnownHostsFile)
	for _, m := range ms {
		sshConfig += fmt.Sprintf("Host %s\n  HostName %s\n", m.name, m.ip)
	}
	c.put(c.sshFile("loop"), []byte(sshConfig))

	c.edit("the loop", ms, func(t *testing.T, c liveCluster) {
		ids, shell := c.consistsOf(ms), *c.operator
		const setUp = `cd "$1"; binary=$2 config=$3; etcdform() { "$binary" "$@"; }; ssh() { command ssh -F "$config" "$@"; }` + "\n"
		shell.command = func(string, ...string) *exec.Cmd {
			return c.command("sh", "-c", setUp+loop, "sh", c.dir, c.binary, c.sshFile("loop"))
		}
		p := shell.start("")
		for _, m := range ms {
			// A test host that reboots stays off until it is booted.
			rig.Eventually(t, 2*patience, m.name+" to power off", func() error {
				select {
				case <-p.done:
					p.wait().fail("the loop has ended early")
				default:
				}
				return unless(m.host.IsOff(), "it runs")
			})
			m.host.Boot()
		}
		p.wait().exits(0)
		equal(t, "IDs", c.consistsOf(ms), ids)
		c.converged()
	})

	c.edit("a drain outlasts a reboot and a start by hand", ms, func(t *testing.T, c liveCluster) {
		m := ms[1]
		c.onMember("drain", m, "--yes").changed(mainCluster)
		m.host.Boot()
		m.host.Sh("systemctl is-system-running --wait || true")
		equal(t, "state after a boot", m.property("ActiveState"), "inactive")
		c.converged()
		c.run("logs", "--name", m.name).exits(0).says("shutting down")
		m.host.Sh("systemctl start " + m.unit())
		c.run("status").exits(1).says("drained but runs")
		c.apply("--yes").changed(mainCluster)
		equal(t, "state after apply", m.property("ActiveState"), "inactive")
		c.onMember("resume", m).changed(mainCluster)
		equal(t, "the unit", m.property("UnitFileState")+" "+m.property("Restart"), "enabled on-failure")
	})

	step(t, "logs", func(t *testing.T) {
		c := c.during(t)
		c.declare(ms)
		c.logsFollow(ms[0])
	})
}

func TestDrainingAContainer(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1, rig.WithDocker)
	h := lab.Hosts[0]
	ms := membersOn(h, 3)
	for i := range ms {
		ms[i].ip = h.Address
	}
	c := liveInLab(t, lab, ms, set("service_manager", "docker"), image(h.Registry().Repo(), rig.V36)).keeping()
	c.onMember("drain", ms[0]).changed(mainCluster)
	h.Sh("systemctl restart docker")
	c.statusOf(ms[1])
	c.statusOf(ms[2])
	c.apply().unchanged()
	equal(t, "the drained container", ms[0].inspect("{{.State.Running}} {{.HostConfig.RestartPolicy.Name}}"), "false no")
	c.onMember("resume", ms[0]).changed(mainCluster)
	equal(t, "the resumed container", ms[0].inspect("{{.State.Running}} {{.HostConfig.RestartPolicy.Name}}"), "true always")
	c.logsFollow(ms[0])
}
