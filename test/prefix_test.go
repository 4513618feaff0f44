package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// prefix returns an etcd_prefix block that connects to the first member.
func (ms members) prefix(label string, attributes ...string) string {
	return block("etcd_prefix", label, append([]string{set("endpoints", ms[0].clientURL())}, attributes...)...)
}

func keysUnder(t *testing.T, c *clientv3.Client, prefix string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, kv := range read(t, c, prefix, clientv3.WithPrefix()).Kvs {
		found[strings.TrimPrefix(string(kv.Key), prefix)] = string(kv.Value)
	}
	return found
}

// numberedKeys returns a JSON object of n keys with values of 32 bytes.
func numberedKeys(t testing.TB, n int) string {
	t.Helper()
	keys := make(map[string]string, n)
	for i := range n {
		keys[fmt.Sprintf("%06d", i)] = fmt.Sprintf("%032d", i)
	}
	text, err := json.Marshal(keys)
	must(t, err)
	return string(text)
}

func TestPrefix(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	c := ms.client(t)
	const address, prune = `etcd_prefix["/p/"]`, "prune = true"
	with := func(t *testing.T, blocks ...string) *operator {
		return o.in(t).configure(append(blocks, ms.services())...)
	}

	step(t, "on a server that the run creates", func(t *testing.T) {
		const values, remark = `values = { a = 1, "b/c" = "", d = null }`, "only known once"
		o := with(t, ms.prefix("/p/", values, prune))
		o.run("plan").exits(0).says("set 2 keys under /p/", `/p/a\s+\+"1"`, remark)
		o.apply().changed(address).hides(remark)
		o = with(t, ms.prefix("/p/", values))
		equal(t, "keys", keysUnder(t, c, "/p/"), map[string]string{"a": "1", "b/c": ""})
		put(t, c, "/p/another", "theirs")
		o.converged()
		record, err := exec.Command("grep", "-r", `"etcd_prefix"`, filepath.Join(o.dir, ".etcdform")).CombinedOutput()
		must(t, unless(err == nil, "the record lacks the block: %s", record))
	})

	step(t, "drift is repaired, and nothing else is written", func(t *testing.T) {
		o := with(t, ms.prefix("/p/", `values = { a = 1, "b/c" = "" }`))
		untouched := read(t, c, "/p/b/c").Kvs[0].ModRevision
		lease := call(t, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return c.Grant(ctx, 3600) })
		call(t, func(ctx context.Context) (*clientv3.PutResponse, error) {
			return c.Put(ctx, "/p/a", "1", clientv3.WithLease(lease.ID))
		})
		o.apply().changed(address).says("set /p/a")
		equal(t, "lease", read(t, c, "/p/a").Kvs[0].Lease, 0)
		equal(t, "revision of the other key", read(t, c, "/p/b/c").Kvs[0].ModRevision, untouched)
	})

	step(t, "prune spares what is not its own", func(t *testing.T) {
		for _, key := range []string{"/p", "/p0", "/p/key", "/p/nested/stray", "/p/outer", "/etcdform/locks/x"} {
			put(t, c, key, "kept")
		}
		put(t, c, "/p/stray", rootPassword)
		anotherWay := set("endpoints", fmt.Sprint("http://localhost:", ms[0].clientPort))
		o := with(t, ms.prefix("/p/", "values = { a = 1 }", prune),
			block("etcd_key", "/p/key", anotherWay, set("value", "kept")),
			block("etcd_prefix", "/p/nested/", anotherWay, "values = {}"),
			ms.prefix("/", `values = { "p/outer" = "kept" }`, prune))
		o.run("plan", "--target", address).exits(0).says("delete 3 keys under /p/", "-/p/stray").hides(rootPassword)
		o.apply("--target", address).changed(address)
		spared := map[string]string{"p/a": "1", "p/key": "kept", "p/nested/stray": "kept", "p/outer": "kept", "etcdform/locks/x": "kept"}
		equal(t, "the neighbours", get(t, c, "/p")+get(t, c, "/p0"), "keptkept")
		o.apply().changed(`etcd_prefix["/"]`)
		equal(t, "keys", keysUnder(t, c, "/"), spared)
	})

	step(t, "directory", func(t *testing.T) {
		const content = "\x00\xff\r\ne\u0301\n"
		o := with(t, ms.prefix("/d/", set("directory", "tree"), prune, "sensitive = true"))
		put(t, c, "/d/old", "x")
		o.refuses("Cannot read directory")
		o.write("tree/.git/config", "hidden")
		o.refuses("Empty directory")
		o.write("tree/a/b.bin", content)
		o.write("tree/a.txt", rootPassword)
		link := filepath.Join(o.dir, "tree", "link")
		must(t, os.Symlink("a", link))
		o.refuses("tree.link", `link\s+must`)
		equal(t, "/d/old", get(t, c, "/d/old"), "x")
		must(t, os.Remove(link))
		must(t, os.Symlink("a.txt", link))
		o.run("plan", "--verbose").exits(0).hides(rootPassword)
		o.apply().changed().hides(rootPassword)
		equal(t, "keys", keysUnder(t, c, "/d/"), map[string]string{"a/b.bin": content, "a.txt": rootPassword, "link": rootPassword})
		o.converged()
		o.write("tree/large", strings.Repeat("x", 2<<20))
		o.refuses("/d/large", "limit")
		o.configure(ms.prefix("/d/", set("directory", "tree"))).refuses("/d/large", "limit")
	})

	step(t, "mistakes", func(t *testing.T) {
		one := ms.prefix("/p/", `values = { "q/a" = 1 }`)
		for text, want := range map[string]string{
			ms.prefix("p", set("prefix", ""), "values = {}"): "must not be empty",
			ms.prefix("/p/"):                                            "Missing values",
			ms.prefix("/p/", "values = { a = [] }"):                     "must be a string",
			ms.prefix("/", `values = { "etcdform/locks/restart" = 1 }`): "Reserved prefix",
			one + ms.prefix("/p/q/", "values = { a = 1 }"):              "Duplicate key",
			one + block("etcd_key", "/p/q/a", set("host", "localhost"), fmt.Sprint("port = ", ms[0].clientPort), "value = 1"): "Duplicate key",
		} {
			with(t, text).run("validate").exits(1).says(want)
		}
	})

	step(t, "thousands of keys", func(t *testing.T) {
		const all = `jsondecode(file("keys.json"))`
		o := with(t, ms.prefix("/many/", "values = "+all, prune), ms.key("each", "for_each = "+all, `key = "/each/${each.key}"`, "value = each.value"))
		o.write("keys.json", numberedKeys(t, 3000))
		o.plan("--target", `etcd_prefix["/many/"]`).says("set 3000 keys", "and 2000 more").hides("/many/001000")
		o.apply().changed()
		equal(t, "keys", len(keysUnder(t, c, "/many/")), 3000)
		equal(t, "keys", keysUnder(t, c, "/many/"), keysUnder(t, c, "/each/"))
		revision := read(t, c, "/").Header.Revision
		o.converged()
		equal(t, "revision after a second run", read(t, c, "/").Header.Revision, revision)

		o.write("keys.json", numberedKeys(t, 500))
		o.apply().changed().says("delete 2500 keys")
		equal(t, "keys", len(keysUnder(t, c, "/many/")), 500)
	})

	step(t, "destroy", func(t *testing.T) {
		o := o.in(t).configure(ms.prefix("/many/", `values = jsondecode(file("keys.json"))`, prune))
		put(t, c, "/many/000001-theirs", "kept")
		o.destroy().exits(0)
		equal(t, "keys", len(keysUnder(t, c, "/many/")), 501)
		o.destroy("--delete-data").changed()
		equal(t, "keys", keysUnder(t, c, "/many/"), map[string]string{"000001-theirs": "kept"})
	})
}
