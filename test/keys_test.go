package test

import (
	"context"
	"io"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

func TestKeys(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	c := ms.client(t)
	const address = `etcd_key["/k"]`
	with := func(t *testing.T, attributes ...string) *operator {
		return o.in(t).configure(ms.services(), ms.key("/k", attributes...))
	}

	step(t, "on a server that the run creates", func(t *testing.T) {
		o := with(t, set("value", "first"))
		o.leavesAlone(func() { o.plan().changed(address) })
		o.apply().changed(address)
		revision := read(t, c, "/k").Kvs[0].ModRevision
		o.converged()
		equal(t, "revision after a second run", read(t, c, "/k").Kvs[0].ModRevision, revision)
	})

	step(t, "set", func(t *testing.T) {
		o := with(t, set("value", "second"))
		o.run("plan").exits(0).says("first", "second")
		equal(t, "value after plan", get(t, c, "/k"), "first")
		// etcdctl's variables must not redirect the connection.
		o.env = []string{"ETCDCTL_ENDPOINTS=" + freeMembers(t, 1)[0].clientURL()}
		o.apply().changed(address)
		equal(t, "value", get(t, c, "/k"), "second")
	})

	step(t, "value_file is byte-exact", func(t *testing.T) {
		const content = "\x00\xff\r\ne\u0301\n"
		o := with(t, set("value_file", "value.bin"))
		o.write("value.bin", content)
		o.apply().changed(address)
		equal(t, "value", get(t, c, "/k"), content)

		o.write("value.bin", strings.Repeat("x", 3<<20))
		o.refuses("limit")
	})

	step(t, "ttl", func(t *testing.T) {
		granted := func() int64 {
			lease := clientv3.LeaseID(read(t, c, "/k").Kvs[0].Lease)
			if lease == clientv3.NoLease {
				return 0
			}
			return call(t, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) { return c.TimeToLive(ctx, lease) }).GrantedTTL
		}
		o := with(t, set("value", "v"), "ttl = 600")
		o.apply().changed(address)
		equal(t, "TTL", granted(), 600)
		o.converged()
		with(t, set("value", "v"), set("ttl", "1h")).apply().changed(address)
		equal(t, "TTL", granted(), 3600)
		with(t, set("value", "v")).apply().changed(address)
		equal(t, "TTL", granted(), 0)
	})

	step(t, "watch", func(t *testing.T) {
		run := with(t, set("action", "watch"), set("timeout", "2m")).start("apply", "--json")
		awaitWatcher(t, ms[0])
		put(t, c, "/k", "moved")
		run.wait().exits(0)
		with(t, set("action", "watch"), set("timeout", "1s")).apply().exits(1).has(address, "failed").says("1s|time")
	})

	step(t, "delete", func(t *testing.T) {
		put(t, c, "/k/child", "stays")
		o := with(t, set("action", "delete"))
		o.apply().changed(address)
		equal(t, "value", get(t, c, "/k"), absent)
		equal(t, "value of a longer key", get(t, c, "/k/child"), "stays")
		o.converged()
	})

	step(t, "a sensitive value is in no output", func(t *testing.T) {
		const secret = "tamarind-51c0de"
		o := o.in(t).configure(block("variable", "token", "sensitive = true"), ms.services(), ms.key("/k", "value = var.token"))
		o.env = []string{"ETCDFORM_VAR_token=" + secret}
		o.plan("--verbose").changed(address).hides(secret)
		o.run("plan", "--verbose").exits(0).hides(secret)
		o.run("apply", "--verbose").exits(0).hides(secret)
		equal(t, "value", get(t, c, "/k"), secret)
		// The value that is replaced was a secret too.
		o.run("plan", "--var", "token=next").exits(0).hides(secret)
		// Only the record knows that once the files no longer say so, whichever block has the key by then.
		for _, plain := range []string{ms.key("/k", set("value", "public")), ms.prefix("/", `values = { k = "public" }`)} {
			o.configure(ms.services(), plain).run("plan").exits(0).says(`\+"public"`).hides(secret)
		}
	})

	step(t, "password", func(t *testing.T) {
		enableAuth(t, c)
		login := func(attributes ...string) *operator {
			return o.in(t).configure(ms.key("/k", append(attributes, set("value", "guarded"))...))
		}
		login().apply().exits(1).says("username", "password")
		login(set("username", "root"), set("password", "wrong-3b1e")).apply("--verbose").exits(1).says("password").hides("wrong-3b1e")
		login(asRoot).apply("--verbose").changed(address).hides(rootPassword)
		equal(t, "value", get(t, ms.clientAs(t, "root", rootPassword), "/k"), "guarded")
	})
}

func TestKeysOverTLS(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	own := selfSigned(t)
	cert, key := o.root+"/tls/cert.pem", o.root+"/tls/key.pem"
	o.put(cert, own.cert)
	o.put(key, own.key)
	pair := set("cert_file", cert) + "\n" + set("key_file", key)
	secureURL := strings.Replace(ms[0].clientURL(), "http:", "https:", 1)
	secure := func(text string) string { return strings.ReplaceAll(text, ms[0].clientURL(), secureURL) }

	o.configure(
		secure(ms.services(pair, set("trusted_ca_file", cert), "client_cert_auth = true")),
		secure(ms.key("/k", pair, set("ca_file", cert), set("value", "private"))),
	).apply().changed()
	o.converged()

	config := own.presenting(t, own)
	c := rig.NewEtcdClient(t, nil, clientv3.Config{Endpoints: []string{secureURL}, TLS: config})
	equal(t, "value", get(t, c, "/k"), "private")

	o.configure(secure(ms.key("/k", pair, set("value", "leaked"), set("timeout", "3s")))).refuses("certificate")
	equal(t, "value after a run that does not trust the server", get(t, c, "/k"), "private")
}

// awaitWatcher waits until a member on this machine has a watch open.
func awaitWatcher(t *testing.T, m member) {
	t.Helper()
	rig.Eventually(t, patience, "a watch to open", func() error {
		response, err := plainHTTP.Get(m.clientURL() + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		return unless(strings.Contains(string(metrics), "\netcd_debugging_mvcc_watcher_total 1\n"), "there is none")
	})
}
