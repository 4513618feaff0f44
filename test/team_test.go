package test

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// runningServer returns one member that no other operator of the test manages.
func runningServer(t *testing.T) members {
	t.Helper()
	ms := freeMembers(t, 1)
	onThisMachine(t).configure(ms.services()).apply().changed()
	return ms
}

func etcdBackend(ms members, attributes ...string) string {
	return block("backend", "etcd", append(attributes, `endpoints = ["`+ms[0].clientURL()+`"]`)...)
}

func TestTeamOnLocalBackend(t *testing.T) {
	t.Parallel()
	teamSuite(t, runningServer(t), block("backend", "local", set("path", "shared")))
}

func TestTeamOnEtcdBackend(t *testing.T) {
	t.Parallel()
	ms := runningServer(t)
	teamSuite(t, ms, etcdBackend(ms))
}

func TestTeamOnKubernetesBackend(t *testing.T) {
	t.Parallel()
	ms := runningServer(t)
	k := rig.StartKube(t, "--etcd-servers="+ms[0].clientURL())
	teamSuite(t, ms, block("backend", "kubernetes", set("kubeconfig", k.Kubeconfig), set("secret_suffix", "team")))
}

// teamSuite manages only keys, so that no host's lock stands in for the record's.
// A run writes NAME/enter, waits for the gate to open, and writes NAME/leave.
func teamSuite(t *testing.T, ms members, backend string) {
	c := ms.client(t)
	o := onThisMachine(t).configure(backend, block("variable", "name"), block("variable", "wait", set("default", "1m")),
		ms.key("enter", `key = "${var.name}/enter"`, `value = "1"`),
		ms.key("gate", `action = "watch"`, `value = "open"`, "timeout = var.wait", "ignore_failure = true", "depends_on = [etcd_key.enter]"),
		ms.key("leave", `key = "${var.name}/leave"`, `value = "1"`, "depends_on = [etcd_key.gate]"))
	brief := func(name string, args ...string) []string {
		return append(args, "--var", "name="+name, "--var", "wait=200ms")
	}
	hold := func(t *testing.T, name string) *process {
		holder := o.in(t).start("apply", "--var", "name="+name)
		awaitGatedRun(t, c, name)
		return holder
	}

	step(t, "ten runs take turns", func(t *testing.T) {
		var runs []*process
		for i := range 10 {
			runs = append(runs, o.in(t).start("apply", brief(fmt.Sprint("/ten/", i), "--lock-timeout", "2m")...))
		}
		for _, run := range runs {
			run.wait().exits(0)
		}
		log := read(t, c, "/ten/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend)).Kvs
		equal(t, "writes", len(log), 20)
		for turn := range slices.Chunk(log, 2) {
			equal(t, "the write after "+string(turn[0].Key), string(turn[1].Key), strings.TrimSuffix(string(turn[0].Key), "enter")+"leave")
		}
	})
	step(t, "unlock needs the ID, and stops the holder", func(t *testing.T) {
		o, holder := o.in(t), hold(t, "/stuck")
		locked := o.run("apply", brief("/late", "--lock-timeout", "200ms")...).exits(1).says(`locked by \S+ on \S+ \(apply, pid \d+, since 20`)
		id := regexp.MustCompile(`etcdform\s+unlock\s+([A-Z2-7]{12})`).FindStringSubmatch(locked.stderr)
		if id == nil {
			locked.fail("want the command that unlocks")
		}
		locked.says(`Waiting up to 200ms: the record in .* is locked by .*\)\n`)
		locked.advises(advice.Words("run again when that has ended, which frees the lock")).
			advises(advice.Words("If it is stuck, take the lock away by its ID"))
		o.run("plan", brief("/late")...).exits(0)
		o.run("status", brief("/late")...).exits(0)
		o.run("apply", brief("/other", "--workspace", "staging")...).exits(0)
		o.verbatim("unlock").exits(1).says("give the lock's ID")
		o.run("unlock WRONG", brief("")...).exits(1).says("another ID")
		o.run("unlock "+id[1], brief("")...).exits(0)
		holder.wait().exits(1).says("lost the record's lock")
		equal(t, "the holder's next change", get(t, c, "/stuck/leave"), absent)
		o.run("apply", brief("/late")...).exits(0)
		equal(t, "the last change of the run that was locked out", get(t, c, "/late/leave"), "1")
	})
	step(t, "a killed holder lets the next run in", func(t *testing.T) {
		hold(t, "/killed").kill()
		o.in(t).run("apply", brief("/next", "--lock-timeout", "1m")...).exits(0)
	})
	step(t, "workspaces", func(t *testing.T) {
		o := o.in(t)
		equal(t, "workspaces", o.run("workspace list", brief("")...).exits(0).stdout, "default\nstaging\n")
		o.destroy(brief("/other", "--workspace", "staging")...).exits(0)
		equal(t, "workspaces", o.run("workspace list", brief("")...).exits(0).stdout, "default\n")
		for _, name := range []string{"", "../up", "Upper"} {
			o.run("plan", brief("", "--workspace", name)...).exits(1).says("lower-case letters")
		}
	})
}

func TestTeamSharesABackend(t *testing.T) {
	t.Parallel()
	ms := runningServer(t)
	c, backend := ms.client(t), etcdBackend(ms)
	a, b := ms.key("/a", set("value", "1")), ms.key("/b", set("value", "1"))
	alice := onThisMachine(t).configure(backend, a, b)
	alice.apply().changed()

	step(t, "another configuration may not prune", func(t *testing.T) {
		bob := onThisMachine(t).configure(backend, ms.key("/c", set("value", "1")))
		bob.prune().exits(1).says("other files").advises(advice.Words("give each configuration its own --workspace"))
		bob.apply("--prune", "--yes", "--workspace", "bob").changed(`etcd_key["/c"]`)
		ms.serve(t, "/b", "1")
	})
	step(t, "a moved configuration may, once it has applied the block", func(t *testing.T) {
		old, current := ms.key("/old", set("value", "1")), ms.key("/current", set("value", "1"))
		own := etcdBackend(ms, set("prefix", "/moved/"))
		onThisMachine(t).configure(own, old).apply().changed()
		moved := onThisMachine(t).configure(own, current)
		moved.prune().exits(1).advises(advice.Words("put it back and apply once from here"))
		moved.configure(own, current, old).apply().changed()
		moved.configure(own, current).prune().changed(`etcd_key["/old"]`)
		ms.serve(t, "/old", absent)
	})
	step(t, "another checkout may", func(t *testing.T) {
		onThisMachine(t).configure(backend, a).prune().changed(`etcd_key["/b"]`)
		equal(t, "/b", get(t, c, "/b"), absent)
	})
	step(t, "a prefix spares the records and locks under it", func(t *testing.T) {
		put(t, c, "/team/records/stray", "1")
		sweep := block("etcd_prefix", "/team/", set("endpoints", ms[0].clientURL()), "values = {}", "prune = true")
		owner := onThisMachine(t).configure(etcdBackend(ms, set("prefix", "/team/")), a)
		owner.apply().exits(0)
		owner.configure(etcdBackend(ms, set("prefix", "/team/")), ms.key("/never", set("action", "watch"), set("timeout", "5m")))
		defer owner.start("apply").kill()
		rig.Eventually(t, patience, "the lock", func() error { return unless(get(t, c, "/team/locks/default") != absent, "not yet") })
		onThisMachine(t).configure(sweep).apply().changed()
		for key, stays := range map[string]bool{"/team/records/default": true, "/team/locks/default": true, "/team/records/stray": false} {
			equal(t, key+" stays", get(t, c, key) != absent, stays)
		}
	})
	step(t, "a record that would not fit", func(t *testing.T) {
		// Each name has 1 KiB that cannot be compressed.
		part := func(name string) string {
			var values strings.Builder
			for range 500 {
				random := make([]byte, 1024)
				rand.Read(random)
				fmt.Fprintf(&values, "\"%x\" = 1\n", random)
			}
			return block("etcd_prefix", "/large/"+name+"/", set("endpoints", ms[0].clientURL()), "values = {", values.String(), "}")
		}
		keys := func() int64 { return read(t, c, "/large/", clientv3.WithPrefix(), clientv3.WithCountOnly()).Count }
		onThisMachine(t).configure(backend, part("a"), part("b")).apply("--workspace", "large").exits(1).says("too large").
			advises(advice.Words("split the configuration, and give each part its own --workspace"))
		equal(t, "keys", keys(), 0)
		for _, name := range []string{"a", "b"} {
			onThisMachine(t).configure(backend, part(name)).apply("--workspace", name).changed()
		}
		equal(t, "keys", keys(), 1000)
	})
	step(t, "a backend that the files create", func(t *testing.T) {
		onThisMachine(t).configure(backend, ms.services()).run("validate").exits(1).says("these files create", ms[0].address())
	})
	step(t, "a login from the environment", func(t *testing.T) {
		enableAuth(t, c)
		o := alice.in(t)
		o.env = []string{"ETCDFORM_BACKEND_USERNAME=root", "ETCDFORM_BACKEND_PASSWORD=not-the-password"}
		o.run("workspace list", "--verbose").exits(1).hides("not-the-password")
		o.env[1] = "ETCDFORM_BACKEND_PASSWORD=" + rootPassword
		o.run("workspace list").exits(0).says("default")
	})
}
