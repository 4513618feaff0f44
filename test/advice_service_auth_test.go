package test

import (
	"context"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/advice"
)

func TestAuthAdvice(t *testing.T) {
	t.Parallel()
	ms, server, o := freeMembers(t, 1), onThisMachine(t), onThisMachine(t)
	server.configure(ms.services(cheapHashes, quickElections)).apply().changed()
	anonymous, via := ms.client(t), ms[0].via()
	put(t, anonymous, "/kept", "yes")
	auth := func(attributes ...string) string { return block("etcd_auth", "main", append(attributes, via)...) }
	// holds applies the files, and reads a key as root.
	holds := func(o *operator, key, value string) {
		o.t.Helper()
		o.apply().exits(0)
		o.apply().unchanged()
		equal(o.t, key, get(o.t, ms.clientAs(o.t, "root", rootPassword), key), value)
	}
	valued := set("value", "v")

	step(t, "no member tells its version", func(t *testing.T) {
		relayed, heal := unsteadyRelay(t, ms[0], "Status")
		o := o.in(t).configure(block("etcd_role", "early", relayed))
		o.plan().exits(1).advises(advice.Words("tells its version, and auth must not change during an upgrade"))
		heal()
		o.apply().changed("etcd_role.early")
	})

	step(t, "a role is missing", func(t *testing.T) {
		o, user := o.in(t), func(roles string) string { return block("etcd_user", "app", via, withPassword, "roles = "+roles) }
		o.configure(user(`["app"]`)).apply().exits(1).advises(advice.Words("add an etcd_role block for it, or take it out of roles"))
		o.configure(user("[]")).apply().changed(appUser)
		o.configure(user(`["app"]`), block("etcd_role", "app", via)).apply().changed(appUser, appRole)
	})

	step(t, "root has no password", func(t *testing.T) {
		// Only another user with the root role can log in.
		ms.etcdctlHere(t, "user", "add", "root", "--no-password")
		ms.etcdctlHere(t, "user", "add", "admin:"+appPassword)
		for _, name := range []string{"root", "admin"} {
			ms.etcdctlHere(t, "user", "grant-role", name, "root")
		}
		call(t, func(ctx context.Context) (*clientv3.AuthEnableResponse, error) { return anonymous.AuthEnable(ctx) })
		o, asAdmin := o.in(t), set("username", "admin")+"\n"+withPassword
		o.configure(auth(withRoot, asAdmin)).apply().exits(1).advises(advice.Words("apply once with enabled = false, then with enabled = true"))
		o.configure(auth(withRoot, asAdmin, "enabled = false")).apply().changed(mainAuth)
		holds(o.configure(auth(withRoot, asAdmin, "enabled = true")), "/kept", "yes")
		deniesAnonymous(t, anonymous)
	})

	step(t, "a role without a login", func(t *testing.T) {
		o := o.in(t).configure(block("etcd_role", "one", via))
		o.apply().exits(1).advises(advice.Words("auth is on: declare etcd_auth with the root_password, or log in"))
		o.configure(block("etcd_role", "one", via), auth(withRoot)).apply().changed("etcd_role.one")
		o.configure(block("etcd_role", "two", via, asRoot)).apply().changed("etcd_role.two")
		o.configure(block("etcd_user", "two", via, set("username", "root"), set("login_password", rootPassword))).apply().changed("etcd_user.two")
	})

	step(t, "a key without a login", func(t *testing.T) {
		o := o.in(t)
		o.configure(ms.key("/login", valued)).apply().exits(1).advises(advice.Words("authentication is on: set username and password"))
		o.configure(ms.key("/login", valued, set("username", "root"), withPassword)).apply().exits(1).advises(advice.Words("check username and password"))
		holds(o.configure(ms.key("/login", valued, asRoot)), "/login", "v")
	})

	step(t, "a key without permission", func(t *testing.T) {
		o := o.in(t)
		o.configure(ms.key("/app/k", valued, asApp)).apply().exits(1).advises(advice.Words("grant the user a role that covers the key"))
		holds(o.configure(ms.key("/app/k", valued, asApp), authBlocks(via, withPassword, withRoot)), "/app/k", "v")
	})
}

func TestStatusSaysHowToLetItIn(t *testing.T) {
	t.Parallel()
	detailed := func(o *operator) {
		o.t.Helper()
		o.run("status").exits(0).says("leader").hides("no details")
	}

	step(t, "a login", func(t *testing.T) {
		ms, o := freeMembers(t, 1), onThisMachine(t)
		o.configure(ms.services(cheapHashes, quickElections)).apply().changed()
		enableAuth(t, ms.client(t))
		o.run("status").advises(advice.Words("to credentials that etcd accepts"))
		detailed(o.configure(ms.services(cheapHashes, quickElections, asRoot)))
	})

	step(t, "a certificate", func(t *testing.T) {
		m, o := freeMembers(t, 1)[0], onThisMachine(t)
		file := func(name string, content []byte) string {
			o.write(name, string(content))
			return filepath.Join(o.dir, name)
		}
		// The server's own certificate is from another CA than its clients'.
		future := time.Now().AddDate(1, 0, 0)
		ca := newAuthority(t, "clients", future)
		server, client := newAuthority(t, "servers", future).issue(t, leaf("server", m.ip)), ca.issue(t, leaf("client"))
		service := strings.ReplaceAll(members{m}.services(quickElections, "client_cert_auth = true", set("trusted_ca_file", file("ca.crt", ca.cert)),
			set("cert_file", file("server.crt", server.cert)), set("key_file", file("server.key", server.key)), "# login"), m.clientURL(), m.secureURL())
		o.configure(service).apply().changed()
		o.run("status").advises(advice.Words("to a certificate that the member trusts"))
		login := set("etcdctl_client_cert_file", file("client.crt", client.cert)) + "\n" + set("etcdctl_client_key_file", file("client.key", client.key))
		detailed(o.configure(strings.Replace(service, "# login", login, 1)))
	})
}

func TestCertificateAdviceOnItsOwner(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	o.configure(ms.cluster(quickElections)).apply().changed()
	directory := o.root + "/pki"
	ownedBy := func(name string) *operator {
		return o.configure(ms.cluster(quickElections), block("etcd_certificate", "app", inCluster, set("directory", directory), set("owner", name)))
	}
	ownedBy("no-such-user").apply().exits(1).advises(advice.Words("create the user, or choose another"))
	me, err := user.Current()
	must(t, err)
	ownedBy(me.Username).apply().changed("etcd_certificate.app")
	equal(t, "the key exists", exists(directory+"/client.key"), true)
	o.converged()
}
