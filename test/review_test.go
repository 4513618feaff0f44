package test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// planFile is outside the checkout.
func (o *operator) planFile() string { return filepath.Join(filepath.Dir(o.dir), "etcd.plan") }

// colleague has a copy of the files in another directory, without the record.
func (o *operator) colleague() *operator {
	o.t.Helper()
	other := *o
	var err error
	other.dir, err = os.MkdirTemp(filepath.Dir(o.dir), "checkout")
	must(o.t, err)
	must(o.t, os.CopyFS(other.dir, os.DirFS(o.dir)))
	must(o.t, os.RemoveAll(filepath.Join(other.dir, ".etcdform")))
	return &other
}

func TestSavedPlans(t *testing.T) {
	t.Parallel()
	const marker = "marker-5f2b9e"
	ms := freeMembers(t, 3)
	c := liveCluster{operator: onThisMachine(t)}
	plan := c.planFile()
	files := func(more ...string) {
		c.configure(append(more,
			block("variable", "ops", "type = number", "default = 128"), block("variable", "password", "sensitive = true"),
			ms.cluster("max_txn_ops = var.ops", "confirm = true", cheapHashes, tlsBlock("enabled = false"),
				`environment = { TOKEN = "`+marker+`-env" }`),
			block("etcd_user", "app", inCluster, "password = var.password"),
			block("etcd_key", "/secret", inCluster, set("value", marker+"-key"), "sensitive = true"),
			block("etcd_key", "/mode", inCluster, set("value_file", "mode.txt")),
			block("etcd_prefix", "/app/", inCluster, `values = { a = "1" }`, "prune = true"))...)
	}
	files()
	c.write("mode.txt", "one")
	c.env = []string{"ETCDFORM_VAR_password=" + marker}
	refused := func(o *operator, args ...string) (r *result) {
		o.t.Helper()
		o.leavesAlone(func() { r = o.apply(append([]string{"--plan", plan}, args...)...).exits(1) })
		return r
	}

	step(t, "a new cluster, from another checkout", func(t *testing.T) {
		c := c.during(t)
		told := c.run("plan", "--out", plan).exits(0).advises(advice.Words("To make these changes and no others")).stdout
		saved := readFile(t, plan)
		for _, form := range []string{marker, base64.RawStdEncoding.EncodeToString([]byte(marker[:12])), fmt.Sprintf("%x", marker)} {
			equal(t, form+" is in the file", bytes.Contains(saved, []byte(form)), false)
		}
		info, err := os.Stat(plan)
		must(t, err)
		equal(t, "the file's mode", info.Mode().Perm(), 0o600)
		c.colleague().typed(told[strings.LastIndex(told, "etcdform apply"):], c.env...).exits(0).says("create a new cluster")
		c.apply("--plan", plan).unchanged()
	})
	c.keeping()
	client := c.connect(ms...)
	c.env = append(c.env, "ETCDFORM_VAR_ops=200")
	c.write("mode.txt", "two")
	put(t, client, "/app/stray", "1")
	c.lead(ms, ms[0])
	save := func(c liveCluster) { c.plan("--out", plan).changed(mainCluster) }
	c.run("plan", "--out", plan).exits(0).
		says(`^4 disruptive steps:\n  1\. restart`, `\n  3\. transfer leadership`, `1 change that cannot be undone:\n  ! delete /app/stray`)

	step(t, "other files or variables", func(t *testing.T) {
		c := c.during(t)
		refused(c.operator, "--var", "ops=201").says("outdated_plan", "max_txn_ops was 200, and is 201").
			advises(advice.Words("Use the same files and variables as then"))
		refused(c.operator, "--var", "password=another-one").says("a sensitive value has changed, in .*etcd_user.app").hides("another-one")
		other := c.colleague()
		other.write("mode.txt", "three")
		refused(other).says("was two, and is three")
		other.write("more.hcl", block("etcd_key", "/new", inCluster, set("value", "1")))
		refused(other).says("/new.* is new")
		other = c.colleague().configure(block("etcd_service", "elsewhere"))
		must(t, os.Remove(other.dir+"/mode.txt"))
		refused(other).says("invalid_plan").advises(advice.Words("Name the files that it was made from"))
		refused(c.operator, "--workspace", "staging").advises(advice.Words("the plan is for the workspace"))
		refused(c.operator, "--prune").advises(advice.Words("since a saved plan brings its own"))
	})

	step(t, "a file that is no sound plan", func(t *testing.T) {
		c := c.during(t)
		saved := readFile(t, plan)
		bad := plan + ".bad"
		for reason, content := range map[string]string{
			"is empty":                "",
			"not a saved plan":        c.plan().stdout,
			"is damaged: unexpected":  string(saved[:len(saved)/2]),
			"checksum does not match": strings.Replace(string(saved), `"200"`, `"201"`, 1),
			"only a newer etcdform":   strings.Replace(string(saved), `"etcdform_plan": 1`, `"etcdform_plan": 2`, 1),
		} {
			c.put(bad, []byte(content))
			c.apply("--plan", bad).exits(1).says(reason, "invalid_plan").advises(advice.Words("Make a new one with"))
		}
		c.apply("--plan", plan+".absent").exits(1).says("no such file")
		c.apply("--plan", "").exits(1).says("--plan is empty")
		c.plan("--out", c.dir+"/mode.txt").exits(1).advises(advice.Words("so it is not overwritten"))
		c.plan("--out", c.dir+"/plan.hcl").exits(1).advises(advice.Words("give the plan another name"))
		c.put(bad, saved[:len(saved)/2])
		c.plan("--out", bad).exits(0)
		c.apply(bad).exits(1).advises(advice.Words("is a saved plan, not a configuration")).says("apply --plan " + bad)
	})

	step(t, "a cluster that has changed", func(t *testing.T) {
		c := c.during(t)
		put(t, client, "/mode", "by hand")
		refused(c.operator).says("overwrite a newer value of /mode", "outdated_plan").advises(advice.Words("and review that"))
		save(c)
		put(t, client, "/app/another", "1")
		refused(c.operator).says("delete /app/another")
		save(c)
		added := call(t, func(ctx context.Context) (*clientv3.MemberAddResponse, error) {
			return client.MemberAddAsLearner(ctx, []string{freeMembers(t, 1)[0].peerURL()})
		}).Member.ID
		refused(c.operator).says(fmt.Sprintf("new member, %x", added))
		call(t, func(ctx context.Context) (*clientv3.MemberRemoveResponse, error) {
			return client.MemberRemove(ctx, added)
		})
		c.killMember(ms[2])
		refused(c.operator).says("not in the plan: start etcd2")
		c.run("member restart", "--name", "etcd2", "--var", "ops=128").exits(0)
	})

	c.edit("another leader, other comments and line endings", ms, func(t *testing.T, c liveCluster) {
		c.lead(ms, ms[1])
		saved := readFile(t, plan)
		c.put(plan, bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n")))
		files("# reviewed", block("variable", "unused", "default = 1"))
		c.colleague().apply("--plan", plan).changed(mainCluster)
		equal(t, "members with the setting", len(c.runningWith("--max-txn-ops=200")), 3)
		equal(t, "/mode", c.value("/mode"), "two")
		c.converged()
	})

	step(t, "a right that was granted since", func(t *testing.T) {
		c := c.during(t)
		c.write("role.hcl", block("etcd_role", "reader", inCluster))
		c.apply().changed()
		c.ctl("role", "grant-permission", "reader", "read", "/shown").exits(0)
		c.plan("--out", plan).changed()
		c.ctl("role", "grant-permission", "reader", "read", "/unshown").exits(0)
		refused(c.operator).says("not in the plan: change the permissions of role reader .*/unshown").hides("/shown")
		c.apply().changed()
	})

	step(t, "a cluster that was restored", func(t *testing.T) {
		c := c.during(t)
		c.plan("--out", plan).unchanged()
		c.save(c.dir + "/etcd.db").exits(0)
		c.restore(c.dir + "/etcd.db").exits(0)
		refused(c.operator).says("restored from a snapshot")
	})
}

// whenAsked runs a command, calls meanwhile once it asks, and then gives the answer.
func (o *operator) whenAsked(answer string, meanwhile func(), command string, args ...string) *result {
	o.t.Helper()
	asking, question := *o, &watchedOutput{text: "Type yes", seen: make(chan struct{})}
	var stdin io.WriteCloser
	asking.command = func(name string, args ...string) *exec.Cmd {
		cmd := o.command(name, args...)
		var err error
		stdin, err = cmd.StdinPipe()
		must(o.t, err)
		cmd.Stderr = question
		return cmd
	}
	p := asking.start(command, args...)
	select {
	case <-question.seen:
	case <-p.done:
		p.wait().fail("want a question")
	case <-time.After(runLimit):
		p.kill()
		p.wait().fail("want a question within %s", runLimit)
	}
	meanwhile()
	_, err := io.WriteString(stdin, answer+"\n")
	must(o.t, err)
	return p.wait()
}

// A watchedOutput closes seen once it has been given a text.
type watchedOutput struct {
	text string
	seen chan struct{}
	all  strings.Builder
	once sync.Once
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	if w.all.Write(p); strings.Contains(w.all.String(), w.text) {
		w.once.Do(func() { close(w.seen) })
	}
	return len(p), nil
}

func TestConfirmAndNoDisruption(t *testing.T) {
	t.Parallel()
	all := freeMembers(t, 4)
	ms := all[:3]
	// Creating a cluster disrupts nothing, so it asks nothing.
	c := liveOnThisMachine(t, ms, "confirm = true").keeping()
	declare := func(ms members, value string, lines ...string) {
		c.configure(ms.cluster(append(lines, "confirm = true", tlsBlock("enabled = false"))...), block("etcd_key", "/mode", inCluster, set("value", value)))
	}

	step(t, "without an answer", func(t *testing.T) {
		c := c.during(t)
		declare(ms, "one")
		c.apply().changed()
		declare(ms, "two", "max_txn_ops = 200")
		c.refuses("confirm = true", "no answer", "needs_consent")
		c.leavesAlone(func() {
			c.run("member drain", "--name", "etcd0").exits(1).says("disruptive step", "give --yes to drain")
			c.whenAsked("no", func() {}, "apply").exits(1).says("nothing was changed")
		})
		equal(t, "/mode", c.value("/mode"), "one")
	})

	step(t, "an answer covers what was shown", func(t *testing.T) {
		c := c.during(t)
		c.whenAsked("yes", func() { c.killMember(ms[1]) }, "apply").exits(1).says("not in the plan: start etcd1").
			advises(advice.Words("to see the new plan"))
		equal(t, "members running", len(c.running()), 2)
		equal(t, "/mode", c.value("/mode"), "one")
	})

	step(t, "without disruption", func(t *testing.T) {
		c := c.during(t)
		before := c.running()
		declare(all, "two", "max_txn_ops = 200")
		c.plan("--no-disruption").exits(0).has(mainCluster, "waiting").clusterSteps("start etcd1")
		r := c.apply("--no-disruption").exits(0).has(mainCluster, "waiting").says("needs_disruption", "add etcd3", "restart etcd0")
		r.advises(advice.Words("When that is acceptable, apply without")).clusterSteps("start etcd1")
		equal(t, "members restarted", c.restartedSince(before), 0)
		equal(t, "/mode", c.value("/mode"), "two")
		c.consistsOf(ms)
	})

	c.edit("with an answer, after an election", ms, func(t *testing.T, c liveCluster) {
		declare(ms, "two", "max_txn_ops = 200")
		c.lead(ms, ms[1])
		c.whenAsked("yes", func() { c.lead(ms, ms[0]) }, "apply", "--json").changed(mainCluster)
		equal(t, "members with the setting", len(c.runningWith("--max-txn-ops=200")), 3)
		c.whenAsked("y", func() {}, "member restart", "--name", "etcd2", "--json").changed(mainCluster)
		c.isWell()
	})

	step(t, "a destroy covers what was shown", func(t *testing.T) {
		c := c.during(t)
		c.ctl("del", "/mode").exits(0)
		only := []string{"--delete-data", "--target", `etcd_key["/mode"]`, "--target", `etcd_key["/other"]`}
		c.write("other.hcl", block("etcd_key", "/other", inCluster, set("value", "1")))
		c.ctl("put", "/other", "1").exits(0)
		c.whenAsked("yes", func() { c.ctl("put", "/mode", "new").exits(0) }, "destroy", only...).exits(1).says("not in the plan: delete /mode")
		equal(t, "/mode", c.value("/mode"), "new")
	})
}

func TestNoDisruptionLeavesServicesRunning(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	o.configure(ms.services()).apply().changed()
	for _, edit := range []string{ms.services("max_txn_ops = 200"), ms.services(set("action", "stop")), ms.services(set("action", "delete"))} {
		o.configure(edit).leavesAlone(func() { o.apply("--no-disruption").exits(0).has(ms[0].address(), "waiting") })
	}
	o.configure("").leavesAlone(func() { o.apply("--no-disruption", "--prune", "--yes").exits(0).has(ms[0].address(), "waiting") })
	// The record still has the service.
	o.prune().changed(ms[0].address())
	equal(t, "processes", len(processesUnder(o.root)), 0)
}

// A saved plan must cover every part of a first apply that a kill can leave, on real hosts.
func TestASavedPlanKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	size := 1
	if allSteps() {
		size = 3
	}
	lab := rig.NewLab(t, size)
	o, ms := overSSH(t, lab, "root").withCrashPoints(), membersAcross(lab.Hosts)
	o.configure(hostBlocks(lab.Hosts), ms.cluster("confirm = true", cheapHashes),
		block("etcd_auth", "main", inCluster, set("root_password", rootPassword)),
		block("etcd_certificate", "app", inCluster, on(lab.Hosts[0]), set("directory", "/etc/app")),
		block("etcd_backup", "daily", inCluster),
		block("etcd_prefix", "/app/", inCluster, `values = { a = "1", b = "2" }`))
	o.plan("--out", o.planFile()).changed(mainCluster)
	o.crashing = []string{"apply", "--plan", o.planFile()}
	killedAtSteps(t, o, func(t *testing.T) { startOver(o.in(t), lab) }, func(t *testing.T) {
		o.in(t).apply("--plan", o.planFile()).exits(0)
		o.in(t).converged()
	})
}
