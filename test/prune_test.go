package test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
)

func (o *operator) prune() *result {
	o.t.Helper()
	return o.apply("--prune", "--yes")
}

// hasNothingToPrune checks that nothing is left to change, or to prune.
func (o *operator) hasNothingToPrune() {
	o.t.Helper()
	r := o.apply()
	r.unchanged()
	r.hides("--prune")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestPruneKeysAndServices(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	at := set("endpoints", ms[0].clientURL())
	service, kept := ms.services(), ms.key("/kept", set("value", "1"))
	o.configure(service, kept, ms.key("/gone", set("value", "1")), ms.key("old", set("key", "/renamed"), set("value", "1")),
		block("etcd_prefix", "/p/", at, `values = { a = "1", b = "1" }`))
	o.write("extra.hcl", ms.key("/extra", set("value", "1")))
	o.apply().changed()
	c := ms.client(t)
	put(t, c, "/p/foreign", "1")
	rest := kept + ms.key("new", set("key", "/renamed"), set("value", "1")) + ms.key("/p/b", set("value", "1"))

	step(t, "a removed block is reported, and stays", func(t *testing.T) {
		o := o.in(t).configure(service, rest)
		o.run("plan", "--detailed-exitcode").exits(0).says(`Warning: etcd_key\["/gone"\].*--prune`, "etcd_prefix").hides("etcd_key.old")
		o.apply().advises(advice.Words("is no longer in the files: apply --prune removes it")).unchanged()
		o.plan("--prune").changed(`etcd_key["/gone"]`)
		o.apply("--prune").exits(1).says("--yes")
		o.apply("--prune", "--yes", "--target", ms[0].address()).exits(1).says("--target")
		equal(t, "/gone", get(t, c, "/gone"), "1")
	})
	step(t, "not from a subset of the files", func(t *testing.T) {
		subset := o.in(t)
		subset.dir = filepath.Join(o.dir, "main.hcl")
		subset.apply().exits(0)
		subset.prune().exits(1).says("other files", "extra.hcl").advises(advice.Words("name all of the files, or their directory"))
		subset.plan("--prune", filepath.Join(o.dir, "extra.hcl")).changed(`etcd_key["/gone"]`).has(`etcd_key["/extra"]`, "unchanged")
		o.in(t).plan("--prune").changed(`etcd_key["/gone"]`).has(`etcd_key["/extra"]`, "unchanged")
	})
	step(t, "only what no block declares goes", func(t *testing.T) {
		must(t, os.Remove(filepath.Join(o.dir, "extra.hcl")))
		o.in(t).prune().changed(`etcd_key["/gone"]`, `etcd_key["/extra"]`, `etcd_prefix["/p/"]`)
		for key, want := range map[string]string{"/gone": absent, "/extra": absent, "/p/a": absent, "/p/b": "1", "/p/foreign": "1", "/renamed": "1"} {
			equal(t, key, get(t, c, key), want)
		}
		o.in(t).hasNothingToPrune()
	})
	step(t, "a block's former key goes", func(t *testing.T) {
		o := o.in(t).configure(service, strings.Replace(rest, "/renamed", "/moved", 1))
		o.apply().changed("etcd_key.new").says(`formerly "/renamed".*--prune`)
		equal(t, "/renamed", get(t, c, "/renamed"), "1")
		o.prune().changed(`etcd_key.new (formerly "/renamed")`)
		equal(t, "/renamed", get(t, c, "/renamed"), absent)
		equal(t, "/moved", get(t, c, "/moved"), "1")
		o.hasNothingToPrune()
	})
	step(t, "not from a server that is stopped", func(t *testing.T) {
		o := o.in(t)
		o.configure(ms.services(set("action", "stop"))).prune().exits(1).advises(advice.Words("the files do not run its server: start that, then prune"))
		o.configure(service, kept).prune().changed("etcd_key.new")
		equal(t, "/moved", get(t, c, "/moved"), absent)
		ms.serve(t, "/kept", "1")
	})
	step(t, "a service goes, and its data stays", func(t *testing.T) {
		o := o.in(t)
		o.configure("").prune().changed(ms[0].address(), `etcd_key["/kept"]`)
		equal(t, "processes", processesUnder(o.root), nil)
		equal(t, "the record exists", exists(filepath.Join(o.dir, ".etcdform")), false)
		o.configure(service).apply().changed()
		ms.serve(t, "/kept", "1")
	})
}

func TestPruneKeepsAQuorum(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 3)
	o.configure(ms.services()).apply().changed()

	o.configure(ms.service(0)).prune().exits(1).says("the quorum would be lost", "1 of 3 voters")
	o.configure(ms.service(0), ms.service(1, set("action", "stop"))).prune().exits(1).says("the quorum would be lost")
	o.configure(ms.service(0), ms.service(1)).prune().changed(ms[2].address())
	o.configure(ms.service(0)).prune().exits(1).says("the quorum would be lost", "etcdctl member remove")
	put(t, ms[:2].client(t), "/served", "1")
	o.configure("").prune().changed(ms[0].address(), ms[1].address())
}

func TestPruneUsersAndRoles(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	at := set("endpoints", ms[0].clientURL())
	service, auth := ms.services(), block("etcd_auth", "main", at, set("root_password", rootPassword))
	role := block("etcd_role", "app", at, "permission {\n prefix = \"/\"\n access = \"readwrite\"\n}")
	user := block("etcd_user", "app", at, set("password", "lychee-41d2"), `roles = ["app"]`)
	key := ms.key("/by-app", set("value", "1"), set("username", "app"), set("password", "lychee-41d2"))
	o.configure(service, auth, role, user, key).apply().changed()

	o.configure(service, auth, user).prune().exits(1).says("etcd_user.app still uses app").advises(advice.Words("change that block, or put this one back"))
	o.configure(service, auth, role, user, key).prune().unchanged()
	o.configure(service, auth, block("etcd_user", "app", at, set("password", "lychee-41d2"))).plan("--prune").changed("etcd_role.app")

	o.configure(service).prune().exits(1).advises(advice.Words(`keep one that does, or put this block back with action = "delete"`))
	o.configure(service, auth).prune().changed("etcd_role.app", "etcd_user.app", `etcd_key["/by-app"]`)
	c := ms.clientAs(t, "root", rootPassword)
	equal(t, "/by-app", get(t, c, "/by-app"), absent)
	equal(t, "users", call(t, func(ctx context.Context) (*clientv3.AuthUserListResponse, error) { return c.UserList(ctx) }).Users, []string{"root"})

	o.configure(ms.services(asRoot)).prune().changed("etcd_auth.main").advises(advice.Words("to turn it off, apply the block with enabled = false"))
	equal(t, "auth", call(t, func(ctx context.Context) (*clientv3.AuthStatusResponse, error) { return c.AuthStatus(ctx) }).Enabled, true)
	o.hasNothingToPrune()

	put(t, c, "/kept", "1")
	o.configure(ms.services(asRoot), block("etcd_auth", "main", at, asRoot, "enabled = false")).apply().changed("etcd_auth.main")
	ms.serve(t, "/kept", "1")
}

func TestPruneCluster(t *testing.T) {
	t.Parallel()
	o, ms := onThisMachine(t), freeMembers(t, 1)
	certificate := func(label, directory string) string {
		return block("etcd_certificate", label, inCluster, set("directory", directory))
	}
	installation, cluster := block("etcd_installation", "default"), ms.cluster()
	o.configure(installation, cluster, certificate("a", "a"), certificate("b", "b"), block("etcd_key", "/k", inCluster, set("value", "1"))).apply().changed()

	o.configure(block("etcd_installation", "renamed"), cluster, certificate("c", "b")).prune().changed("etcd_certificate.a", `etcd_key["/k"]`)
	equal(t, "a's key exists", exists(filepath.Join(o.dir, "a", "client.key")), false)
	equal(t, "b's key exists", exists(filepath.Join(o.dir, "b", "client.key")), true)
	o.hasNothingToPrune()

	o.configure("").prune().changed(mainCluster, "etcd_certificate.c").says("etcd_installation.renamed")
	equal(t, "processes", processesUnder(o.root), nil)
	equal(t, "data exists", exists(o.root+ms[0].dataDir()+"/member"), true)
	binaries, err := filepath.Glob(o.root + "/opt/etcdform/etcd/*/etcd")
	must(t, err)
	equal(t, "binaries", binaries, nil)
}
