package test

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func greeting(value string) string {
	return block("etcd_key", "greeting", inCluster, set("key", "/greeting"), set("value", value))
}

func maintenance(lines ...string) string {
	return "maintenance {\n" + strings.Join(append(lines, set("defrag_min_size", "4MB")), "\n") + "\n}"
}

// window counts from now.
func window(t *testing.T, from, to time.Duration, zone string) string {
	location, err := time.LoadLocation(zone)
	must(t, err)
	at := func(d time.Duration) string { return time.Now().Add(d).In(location).Format("15:04") }
	return set("window", strings.TrimSpace(at(from)+"-"+at(to)+" "+zone))
}

func TestWatchAlone(t *testing.T) {
	t.Parallel()
	c, ms := bareHosts(t, 3)
	shortLived := []string{set("validity", "10m"), set("renew_before", "9m50s")}
	c.write("keys.hcl", greeting("hello"))
	c.declare(ms, maintenance())

	w := c.watch()
	step(t, "it creates no cluster", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		c.leavesAlone(func() {
			w.advises(advice.Words("watch never creates a cluster"))
			w.rounds("doctor", 2)
		})
		equal(t, "installed", ms[0].host.Sh("ls /opt"), "")
	})
	c = c.bootstrap(ms, maintenance())
	w.shows("etcdform_cluster_healthy", 1)
	w.shows("etcdform_task_failing", 0)
	pids := ms.pids()

	step(t, "a changed key is repaired in the next round", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		put(t, c.connect(ms...), "/greeting", "changed")
		w.rounds("apply", 2)
		equal(t, "/greeting", get(t, c.connect(ms...), "/greeting"), "hello")
		equal(t, "changes", w.made("set_key"), 1)
	})
	step(t, "it holds no lock while there is nothing to do", func(t *testing.T) {
		for range 5 {
			c.during(t).apply().unchanged()
		}
	})
	c.edit("a short-lived certificate is renewed", ms, func(t *testing.T, c liveCluster) {
		c.declare(ms, maintenance(), tlsBlock(shortLived...))
		c.write("app.hcl", block("etcd_certificate", "app", append(shortLived, inCluster, set("directory", "app"))...))
		certificates := map[string]func() string{
			"the member's": func() string { return string(ms[0].host.ReadFile(ms[0].file("pki/current/server.crt"))) },
			"the client's": func() string { text, _ := os.ReadFile(c.dir + "/app/client.crt"); return string(text) },
		}
		w.in(t).reaches(`etcdform_changes_total\{kind="issue_certificate"\}`, 4, 1e6)
		for whose, read := range certificates {
			first := read()
			rig.Eventually(t, patience, whose+" certificate to be renewed", func() error { return unless(read() != first, "it is the same") })
		}
		c.declare(ms, maintenance())
		c.typed("rm app.hcl").exits(0)
		w.in(t).logs("etcd_certificate.app.*it has left the files")
		c.apply("--prune", "--yes", "--lock-timeout", "1m").exits(0)
		pids = ms.pids()
	})
	c.edit("a fragmented database shrinks, and the leader's comes after a transfer", ms, func(t *testing.T, c liveCluster) {
		w := w.in(t)
		c.lead(ms, ms[0])
		c.fill(ms, "/ballast/", 6e6)
		c.ctl("del", "/ballast/", "--prefix").exits(0)
		c.ctl("compact", "--physical", fmt.Sprint(c.revision())).exits(0)
		w.shows(`etcdform_changes_total\{kind="defragment"\}`, 3)
		w.logs(`(?s)defragment etcd[12] .*defragment etcd[12] .*transfer leadership to etcd[12].*defragment etcd0 `)
		for _, m := range ms {
			must(t, unless(c.statusOf(m).DbSize < 2e6, "the database of %s has not shrunk", m.name))
		}
	})
	step(t, "a changed setting waits", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		c.declare(ms, maintenance(), "max_txn_ops = 200")
		c.write("keys.hcl", greeting("edited"))
		c.greets("edited")
		w.advises(advice.Words("these changes would disrupt"))
		w.logs("--allow restart\"")
		w.shows("etcdform_drift_changes", 4)
		w.rounds("apply", 2)
		equal(t, "processes", ms.pids(), pids)
		c.apply("--lock-timeout", "1m").changed(mainCluster)
		w.shows("etcdform_drift_changes", 0)
	})
	step(t, "broken files", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		client := c.connect(ms...)
		c.write("keys.hcl", strings.Replace(greeting("half-written-value"), `-value"`, "", 1))
		w.shows("etcdform_files_valid", 0)
		w.advises(advice.Words("For the details, run"))
		must(t, unless(!strings.Contains(w.get("/")+w.log(), "half-written"), "the page or the log shows a value"))
		c.run("validate").exits(1).says("keys.hcl")
		put(t, client, "/greeting", "changed")
		w.rounds("apply", 2)
		equal(t, "/greeting", get(t, client, "/greeting"), "edited")
		c.write("keys.hcl", greeting("hello"))
		c.greets("hello")
		w.shows("etcdform_files_valid", 1)
	})
	step(t, "a stopped member is started, and a drained one is not", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		ms[1].host.Sh("systemctl stop " + ms[1].unit())
		w.shows(`etcdform_changes_total\{kind="start"\}`, 1)
		c.consistsOf(ms)
		c.run("member drain", "--name", ms[2].name, "--lock-timeout", "1m").exits(0)
		w.shows("etcdform_member_drained", 1)
		w.rounds("apply", 2)
		equal(t, "the drained member's process", ms[2].pid(), "0")
		c.run("member resume", "--name", ms[2].name).exits(0)
	})
	step(t, "a member that has lost its data is not replaced", func(t *testing.T) {
		c, w := c.during(t), w.in(t)
		before := c.consistsOf(ms)
		ms[2].host.Sh("rm -r " + ms[2].dataDir() + "/member; systemctl stop " + ms[2].unit())
		w.logs("--allow .*add_learner,join,promote,remove_member")
		must(t, unless(len(c.listed(ms[0])) == len(before), "a member was removed"))
		c.apply("--lock-timeout", "1m").changed(mainCluster)
	})
	step(t, "a host that refuses the login is not asked in every round", func(t *testing.T) {
		w, h := w.in(t), ms[2].host
		tries := func() int { return strings.Count(h.Sh("journalctl -u ssh -o cat"), "[preauth]") }
		before := tries()
		h.Sh("mv /root/.ssh /root/ssh")
		w.shows(`etcdform_member_healthy\{.*etcd2"\}`, 0)
		w.rounds("doctor", 12)
		must(t, unless(tries()-before <= 8, "%d logins were refused, where two in each round would be over 24", tries()-before))
		h.Sh("mv /root/ssh /root/.ssh")
		w.shows("etcdform_cluster_healthy", 1)
	})
	w.stop()
	c.converged()
}

func TestWatchAllows(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveOnThisMachine(t, ms, "confirm = true").keeping()
	running := c.running()

	c.declare(ms, "confirm = true", "max_txn_ops = 200")
	w := c.watch("--allow", "restart")
	w.advises(advice.Words("the cluster has confirm = true"))
	w.stop()
	equal(t, "restarts", c.restartedSince(running), 0)

	c.edit("a roll", ms, func(t *testing.T, c liveCluster) {
		w := c.watch("--allow", "restart", "--yes")
		w.shows(`etcdform_changes_total\{kind="restart"\}`, 3)
		w.rounds("apply", 2)
		w.stop()
		equal(t, "members with the setting", len(c.runningWith("--max-txn-ops=200")), 3)
	})
	step(t, "steps that belong together are taken all, or not at all", func(t *testing.T) {
		c := c.during(t)
		c.killMember(ms[2])
		must(t, os.RemoveAll(c.dataFiles(ms[2].name + "/member")[0]))
		w := c.watch("--allow", "remove_member,uninstall", "--yes")
		w.logs("these changes would disrupt")
		w.stop()
		equal(t, "members", len(c.listed(ms[0])), 3)
		w = c.watch("--yes", "--allow", regexp.MustCompile(`--allow (\S+)"`).FindStringSubmatch(w.log())[1])
		w.shows(`etcdform_changes_total\{kind="promote"\}`, 1)
		w.stop()
		c.isWell()
	})
	step(t, "mistakes", func(t *testing.T) {
		c := c.during(t)
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer taken.Close()
		for says, args := range map[string][]string{
			`no change of the kind "bootstrap"`: {"--allow", "bootstrap"}, `no change of the kind "reboot".*restart`: {"--allow", "restart, reboot"},
			"at least 1s": {"--interval", "10ms"}, "longer than zero": {"--interval", "0"}, "address already in use": {"--listen", taken.Addr().String()},
			"--listen is empty": {"--listen", ""}, "no cluster named other": {"--cluster", "other"},
		} {
			c.run("watch", args...).exits(1).says(says)
		}
		c.run("watch", "--listen", "9379").exits(1).advises(advice.Words("Give an address and a port that are free"))
		c.watch().stop()
	})
}

func TestWatchUndoesNoNewerApply(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	c := liveCluster{operator: onThisMachine(t)}
	c.write("keys.hcl", greeting("old"))
	c = c.bootstrap(ms)
	old, colleague := c.copyOfFiles(), c.copyOfFiles()
	holds := func(w *watcher, value string) {
		w.t.Helper()
		w.shows("etcdform_files_outdated", 1)
		w.rounds("doctor", 2)
		equal(w.t, "/greeting", get(w.t, ms.client(w.t), "/greeting"), value)
	}

	w := c.watch()
	w.rounds("apply", 1)
	colleague.write("keys.hcl", greeting("new"))
	colleague.apply("--lock-timeout", "1m").changed()
	holds(w, "new")
	w.advises(advice.Words("Give it the newer files"))

	step(t, "an edit of the old files is still old", func(t *testing.T) {
		c.write("more.hcl", block("etcd_key", "/more", inCluster, set("value", "yes")))
		w.in(t).logs("the files have changed")
		holds(w.in(t), "new")
		c.during(t).typed("rm more.hcl").exits(0)
	})
	step(t, "a new watch on a fresh copy of the old files", func(t *testing.T) {
		w := old.during(t).copyOfFiles().watch()
		holds(w, "new")
		w.stop()
	})
	step(t, "the newer files end it", func(t *testing.T) {
		c.write("keys.hcl", greeting("new"))
		w.in(t).shows("etcdform_files_outdated", 0)
		put(t, ms.client(t), "/greeting", "changed")
		c.during(t).greets("new")
	})
	step(t, "so does an apply of its own files, even with nothing to change", func(t *testing.T) {
		colleague.write("keys.hcl", strings.Replace(greeting("new"), "}", "retries = 1\n}", 1)+block("etcd_key", "/more", inCluster, set("value", "yes")))
		colleague.during(t).apply("--lock-timeout", "1m").changed()
		holds(w.in(t), "new")
		c.during(t).apply().unchanged()
		w.in(t).shows("etcdform_files_outdated", 0)
	})
	step(t, "a destroy stays", func(t *testing.T) {
		colleague.during(t).destroy("--lock-timeout", "1m").changed()
		w.in(t).advises(advice.Words("To undo the destroy"))
		w.in(t).rounds("doctor", 2)
		equal(t, "members that run", len(c.running()), 0)
		c.during(t).apply().changed()
		w.in(t).shows("etcdform_files_outdated", 0)
	})
	step(t, "a restore onto emptied hosts ends it", func(t *testing.T) {
		c, w, file := c.during(t), w.in(t), t.TempDir()+"/etcd.db"
		c.save(file).exits(0)
		c.destroy("--lock-timeout", "1m").changed()
		w.shows("etcdform_files_outdated", 1)
		c.destroy("--delete-data", "--lock-timeout", "1m").changed()
		w.advises(advice.Words("If these are the right ones, restart watch"))
		restarted := c.watch()
		restarted.logs("watch never creates a cluster")
		restarted.stop()
		c.run("snapshot restore", "--file", file, "--yes", "--lock-timeout", "1m").exits(0)
		w.shows("etcdform_files_outdated", 0)
	})
	w.stop()
}

// Files without a member have no host, so the record has their mark.
func TestWatchOnKeysAlone(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	liveOnThisMachine(t, ms)
	c, shared := liveCluster{operator: onThisMachine(t)}, block("backend", "local", set("path", t.TempDir()))
	c.configure(shared, ms.key("/greeting", set("value", "old"))).apply().changed()
	colleague := c.copyOfFiles()
	c.write("wait.hcl", ms.key("/never", set("action", "watch"), set("timeout", "1h")))
	w := c.watch()
	put(t, ms.client(t), "/greeting", "changed")
	w.shows(`etcdform_changes_total\{kind="set_key"\}`, 1)
	colleague.configure(shared, ms.key("/greeting", set("value", "new"))).apply("--lock-timeout", "1m").changed()
	w.shows("etcdform_files_outdated", 1)
	w.rounds("doctor", 2)
	ms.serve(t, "/greeting", "new")
}

func TestTwoWatchesDoNoWorkTwice(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c, store := liveCluster{operator: onThisMachine(t)}, directoryStore(t, 0)
	c.write("keys.hcl", greeting("hello")+store.block("offsite", "continuous = true", c.newKey("backup.key")))
	c = c.bootstrap(ms, maintenance())
	c.fragment(ms, 6e6)
	c.killMember(ms[2])
	client := c.connect(ms...)
	put(t, client, "/greeting", "changed")

	both := []*watcher{c.watch(), c.copyOfFiles().watch()}
	for kind, times := range map[string]int{"set_key": 1, "start": 1, "defragment": 3, "upload": 1} {
		rig.Eventually(t, patience, kind, func() error { return unless(both[0].made(kind)+both[1].made(kind) >= times, "not yet") })
		for _, w := range both {
			w.rounds("apply", 1)
		}
		equal(t, kind, both[0].made(kind)+both[1].made(kind), times)
	}
	writer := startWriter(t, client)
	rig.Eventually(t, patience, "one to stand by", func() error {
		return unless((both[0].metric("etcdform_change_log_revision") < 0) != (both[1].metric("etcdform_change_log_revision") < 0), "both or neither do")
	})
	if both[0].metric("etcdform_change_log_revision") < 0 {
		slices.Reverse(both)
	}
	both[0].stores(c.revision())
	both[0].kill()
	time.Sleep(time.Second)
	writer.finish()
	last := c.revision()
	both[1].stores(last)
	both[1].stop()

	equal(t, "the end of the only span", c.onlySpan().ToRevision, last)
	var end string
	for _, name := range store.segments(t) {
		parts := strings.Split(name, "-")
		must(t, unless(parts[1] > end, "%s has revisions of the segment before it", name))
		end = parts[2]
	}
}

func TestWatchPushesOnTheInterval(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 1)
	c, store := liveOnThisMachine(t, ms).keeping(), storeKinds["S3"](t, 0)
	key := c.newKey("backup.key")
	c.write("store.hcl", store.block("offsite", key, set("interval", "1h")))
	c.push()
	w := c.watch("--cluster", "main", "--json")
	w.rounds("push", 1)
	equal(t, "uploads while a backup is recent", w.made("upload"), 0)
	c.write("store.hcl", store.block("offsite", key, set("interval", "2s"), keepOnlyNewest))
	w.reaches(`etcdform_changes_total\{kind="delete_backup"\}`, 2, 1e6)
	w.reaches("etcdform_backup_age_seconds", 0, 10)
	must(t, w.cmd.Process.Signal(os.Interrupt))
	w.wait().exits(0).says(`(?m)^\{"time":.*"msg":"change made".*"kind":"upload"`).hides(store.s3.SecretKey)
	c.verify("--latest").exits(0)
	equal(t, "segments without continuous", len(store.segments(t)), 0)
}

func TestDefragIfNeeded(t *testing.T) {
	t.Parallel()
	ms := freeMembers(t, 3)
	c := liveOnThisMachine(t, ms)
	ifNeeded := func(lines ...string) *result { return c.declare(ms, lines...).run("defrag", "--if-needed", "--json") }
	c.fragment(ms, 6e6)
	c.lead(ms, ms[0])

	ifNeeded().unchanged()
	ifNeeded(maintenance("defrag_free_ratio = 0.9999")).unchanged()
	ifNeeded(maintenance(window(t, time.Hour, 2*time.Hour, ""))).exits(0).has(mainCluster, "waiting").says("waits for the window")
	w := c.watch()
	w.shows(`etcdform_finding\{.*code="fragmented".*\}`, 3)
	w.rounds("apply", 2)
	w.stop()
	equal(t, "defragmentations outside the window", strings.Count(w.log(), "kind=defragment"), 0)

	c.killMember(ms[2])
	ifNeeded().unchanged()
	ifNeeded(maintenance()).exits(1).says("needs every voter up")
	c.apply().changed(mainCluster)
	c.edit("inside the window", ms, func(t *testing.T, c liveCluster) {
		r := ifNeeded(maintenance(window(t, -time.Hour, time.Hour, "Asia/Tokyo"))).changed()
		var kinds []string
		for _, change := range r.document().Resources[0].Changes {
			kinds = append(kinds, change.Kind)
		}
		equal(t, "steps", kinds, []string{"defragment", "defragment", "transfer_leadership", "defragment"})
	})
	ifNeeded(maintenance()).unchanged()
}
