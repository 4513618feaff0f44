package test

import (
	"os"
	"testing"
	"time"
)

func TestRuns(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	c := ms.client(t)
	o.configure(ms.services()).run("apply").exits(0).says("To remove it all")
	// A watch on a key that nobody writes is a failure that takes a known time.
	failing := func(attributes ...string) string {
		return ms.key("silent", append(attributes, set("action", "watch"), set("timeout", "1s"))...)
	}

	step(t, "detailed exit code", func(t *testing.T) {
		o := o.in(t)
		o.run("plan", "--detailed-exitcode").exits(0)
		o.configure(ms.services(), ms.key("new", set("value", "v")))
		o.run("plan", "--detailed-exitcode").exits(2).hides("\x1b[")
		o.run("plan").exits(0)

		o.configure(ms.services("max_txn_ops = 200", "auto_restart = false")).apply().exits(0).has(ms[0].address(), "waiting")
		o.run("plan", "--detailed-exitcode").exits(2).says("restart is pending")
		o.configure(ms.services()).apply().exits(0)
		o.run("plan", "--detailed-exitcode").exits(0)
	})

	step(t, "target", func(t *testing.T) {
		o := o.in(t).configure(ms.services(), ms.key("chosen", set("value", "v")), ms.key("other", set("value", "v")))
		o.apply("--target", "etcd_key.chosen").changed("etcd_key.chosen")
		equal(t, "the target", get(t, c, "chosen"), "v")
		equal(t, "the other key", get(t, c, "other"), absent)
		o.apply("--target", "etcd_key.chosn").exits(1).says("chosen")
	})

	step(t, "a failure skips what depends on it and nothing else", func(t *testing.T) {
		dependent := ms.key("dependent", set("value", "v"), "depends_on = [etcd_key.silent]")
		o := o.in(t).configure(ms.services(), failing(), dependent, ms.key("free", set("value", "v")))
		o.apply().exits(1).has("etcd_key.silent", "failed").has("etcd_key.dependent", "skipped").has("etcd_key.free", "changed")
		equal(t, "the skipped key", get(t, c, "dependent"), absent)

		o.configure(ms.services(), failing("ignore_failure = true"), dependent)
		o.apply().exits(0).has("etcd_key.silent", "ignored").has("etcd_key.dependent", "changed")
	})

	step(t, "retries", func(t *testing.T) {
		began := time.Now()
		o.in(t).configure(ms.services(), failing("retries = 2", set("retry_delay", "500ms"))).
			apply().exits(1).has("etcd_key.silent", "failed").says("retry|again|attempt")
		if took := time.Since(began); took < 4*time.Second {
			t.Fatalf("took %s, too short for three attempts and two pauses", took)
		}
	})

	step(t, "Ctrl-C", func(t *testing.T) {
		after := ms.key("after", set("value", "v"), "depends_on = [etcd_key.slow]")
		o := o.in(t).configure(ms.services(), ms.key("slow", set("action", "watch"), set("timeout", "1h"), "ignore_failure = true"), after)
		run := o.start("apply", "--json")
		awaitWatcher(t, ms[0])
		must(t, run.cmd.Process.Signal(os.Interrupt))
		run.wait().exits(1).says("to change: skipped: the run was interrupted").document()
		equal(t, "the key after the interruption", get(t, c, "after"), absent)
		// No lock stays behind.
		o.configure(ms.services(), ms.key("after", set("value", "v"))).apply().changed("etcd_key.after")
	})

	step(t, "a configuration error is one JSON document too", func(t *testing.T) {
		o.in(t).configure(ms.services("no_such_setting = 1")).apply().exits(1).says("no_such_setting").document()
	})

	step(t, "the log has each change and failure", func(t *testing.T) {
		o.in(t).configure(ms.services(), failing(), ms.key("logged", set("value", "v"))).apply("--verbose").exits(1).says(
			`level=INFO msg="change made" .*address=etcd_key.logged .*change="set logged"`,
			`level=ERROR msg="resource failed" .*address=etcd_key.silent .*error="timed out`)
	})

	step(t, "a setting that was sensitive stays hidden", func(t *testing.T) {
		const secret = "tamarind.example"
		o, file := o.in(t), set("config_file", "/etc/etcd.yml")
		o.configure(block("variable", "name", "sensitive = true", set("default", secret)), ms.services(file, "host_whitelist = var.name")).apply().changed()
		o.configure(ms.services(file, set("host_whitelist", "plain.example"))).run("plan").exits(0).says("restart").hides(secret)
	})

	step(t, "an installation removes its own etcd", func(t *testing.T) {
		o.in(t).configure(block("etcd_installation", "default"), ms.services()).destroy().changed("etcd_installation.default")
	})
}

func TestStatus(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 3), onThisMachine(t)
	healthy := func(r *result) bool {
		var status struct {
			Format   int
			Clusters []struct {
				Healthy bool
				Members []struct{ Name string }
			}
		}
		r.decode(&status)
		if status.Format != 1 || len(status.Clusters) != 1 || len(status.Clusters[0].Members) != 3 {
			r.fail("want format 1, and one cluster of three")
		}
		return status.Clusters[0].Healthy
	}

	o.configure(ms.services()).run("status").exits(1)
	o.apply().changed()
	o.run("status").exits(0).says("etcd0", "etcd1", "etcd2", "leader", "follower", `\bhealthy`, `3\.\d+\.\d+`)
	equal(t, "healthy", healthy(o.run("status", "--json").exits(0)), true)

	o.configure(ms.service(0), ms.service(1), ms.service(2, set("action", "stop"))).apply().changed(ms[2].address())
	o.configure(ms.services()).run("status").exits(1).says("etcd2.*stopped")
	equal(t, "healthy with a member stopped", healthy(o.run("status", "--json").exits(1)), false)
}
