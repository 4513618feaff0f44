package test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// unsteadyRelay passes calls on to a member, but until heal is called it fails the method of that name.
func unsteadyRelay(t *testing.T, m member, failing string) (endpoints string, heal func()) {
	t.Helper()
	var healed atomic.Bool
	upstream := members{m}.client(t).ActiveConnection()
	relay := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(call)
		if strings.HasSuffix(method, "/"+failing) && !healed.Load() {
			return status.Error(codes.Unavailable, "etcdserver: request timed out")
		}
		// A message that has no fields of its own carries any other's.
		var request, response pb.AuthEnableRequest
		if err := call.RecvMsg(&request); err != nil {
			return err
		}
		if err := upstream.Invoke(call.Context(), method, &request, &response); err != nil {
			return err
		}
		return call.SendMsg(&response)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = relay.Serve(listener) }() // ends with Stop
	t.Cleanup(relay.Stop)
	return set("endpoints", "http://"+listener.Addr().String()), func() { healed.Store(true) }
}

func TestKeyAdvice(t *testing.T) {
	t.Parallel()
	// The server is declared in the files of o, and not in those of apart.
	all, o, apart := freeMembers(t, 2), onThisMachine(t), onThisMachine(t)
	ms, c := all[:1], all[:1].client(t)
	server := func(attributes ...string) string { return ms.services(append(attributes, quickElections)...) }
	o.configure(server()).apply().changed()
	put(t, c, "/kept", "yes")
	// writes applies the files with a key that is new, and checks that it arrives.
	writes := func(o *operator, key, value string) {
		o.t.Helper()
		o.appliesAndServes(ms)
		equal(o.t, key, get(o.t, c, key), value)
	}
	valued := set("value", "v")

	step(t, "no server at the address", func(t *testing.T) {
		apart := apart.in(t).configure(all[1:].key("/address", valued, set("timeout", "1s")))
		apart.apply().exits(1).advises(advice.Words("check the address, and that etcd runs there and has a quorum"))
		writes(apart.configure(ms.key("/address", valued)), "/address", "v")
	})

	step(t, "the peer port", func(t *testing.T) {
		apart := apart.in(t).configure(block("etcd_key", "/port", valued, set("endpoints", ms[0].peerURL())))
		apart.apply().exits(1).says("peer port .* in place of the client port")
		writes(apart.configure(ms.key("/port", valued)), "/port", "v")
	})

	step(t, "TLS to a plain server", func(t *testing.T) {
		apart := apart.in(t).configure(strings.Replace(ms.key("/plain", valued), "http:", "https:", 1))
		apart.apply().exits(1).advises(advice.Words("the server speaks plain text, not TLS: use http"))
		writes(apart.configure(ms.key("/plain", valued)), "/plain", "v")
	})

	step(t, "the files stop the server", func(t *testing.T) {
		o, stopped := o.in(t), server(set("action", "stop"))
		o.configure(stopped).apply().changed()
		o.configure(stopped, ms.key("/stopped", valued)).apply().exits(1).advises(advice.Words("the files stop or delete that server: start it"))
		o.configure(stopped).apply().unchanged()
		writes(o.configure(server(), ms.key("/stopped", valued)), "/stopped", "v")
	})

	step(t, "a watch runs out", func(t *testing.T) {
		watch := func(timeout string) *operator {
			return apart.in(t).configure(ms.key("/watched", set("action", "watch"), valued, set("timeout", timeout)))
		}
		watch("2s").apply().exits(1).advises(advice.Words("check what should write it, or raise timeout"))
		run := watch("2m").start("apply", "--json")
		put(t, c, "/watched", "v")
		run.wait().exits(0)
	})

	step(t, "calls time out", func(t *testing.T) {
		via, heal := unsteadyRelay(t, ms[0], "Txn")
		apart := apart.in(t).configure(block("etcd_key", "/unsteady", via, valued, set("timeout", "2s")))
		apart.apply().exits(1).advises(advice.Words("check the cluster's health, or raise timeout"))
		heal()
		writes(apart, "/unsteady", "v")
	})

	step(t, "a value is too large", func(t *testing.T) {
		o, apart := o.in(t), apart.in(t)
		small, large := strings.Repeat("x", 1000), strings.Repeat("x", 3000)
		low, high := server("max_request_bytes = 2000"), server("max_request_bytes = 8000")
		o.configure(low, ms.key("/large", set("value", large))).refusesAdvising(advice.Words("bytes for a request: store less, or raise"))
		writes(o.configure(low, ms.key("/large", set("value", small))), "/large", small)
		apart.configure(ms.key("/apart", set("value", large))).apply().exits(1).advises(advice.Words("store less, or raise max_request_bytes on the server"))
		writes(apart.configure(ms.key("/apart", set("value", small))), "/apart", small)

		writes(o.configure(high, ms.key("/large", set("value", large))), "/large", large)
		writes(apart.configure(ms.key("/apart", set("value", large))), "/apart", large)
	})

	step(t, "the database is full", func(t *testing.T) {
		o, apart, limited := o.in(t), apart.in(t), server("quota_backend_bytes = 2000000")
		o.configure(limited).apply().changed()
		fill := func() {
			rig.Eventually(t, patience, "the database to fill", func() error {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, err := c.Put(ctx, "/filler", strings.Repeat("x", 200_000))
				return unless(etcd.Is(err, rpctypes.ErrNoSpace), "the last write gave %v", err)
			})
		}
		fill()
		o.configure(limited, ms.key("/full", valued)).apply().exits(1).
			advises(advice.Words("the NOSPACE alarm is raised: run `etcdform defrag`, then apply again"))
		o.run("defrag").exits(0)
		writes(o, "/full", "v")

		fill()
		r := apart.configure(ms.key("/full", set("value", "w"))).apply().exits(1).
			advises(advice.Words("run `etcdform defrag` on the files that declare this server"))
		ms.etcdctlHere(t, "del", "/filler")
		compact := r.quotedCommand("etcdctl compact")
		compact[slices.Index(compact, "REVISION")] = fmt.Sprint(read(t, c, "/").Header.Revision)
		for _, command := range [][]string{compact, r.quotedCommand("etcdctl defrag"), r.quotedCommand("etcdctl alarm")} {
			ms.etcdctlHere(t, command...)
		}
		writes(apart, "/full", "w")
	})

	step(t, "another error of the server", func(t *testing.T) {
		apart := apart.in(t).configure(ms.key("/lease", valued, "ttl = 9100000000"))
		apart.apply().exits(1).advises(advice.Words("see the server's log"))
		rig.Eventually(t, patience, "the log to show the request", func() error {
			log, err := os.ReadFile(filepath.Join(o.root, "var/log/etcdform", ms[0].name+".log"))
			return unless(strings.Contains(string(log), "9100000000"), "it has (%v): %s", err, log[max(0, len(log)-1000):])
		})
		writes(apart.configure(ms.key("/lease", valued, "ttl = 3600")), "/lease", "v")
	})
}

func TestPruneOfBlocksThatShareAKey(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	server, key := ms.services(quickElections), set("key", "/shared")
	o.configure(server, ms.key("first", key, set("value", "1")), ms.key("second", key, set("value", "2"), "depends_on = [etcd_key.first]")).apply().changed()
	o.configure(server).prune().changed()
	ms.serve(t, "/shared", absent)
	o.hasNothingToPrune()
}

func TestKeyAdviceOverTLS(t *testing.T) {
	t.Parallel()
	o := onThisMachine(t)
	pair := selfSigned(t)
	certFile, keyFile := o.root+"/tls/cert.pem", o.root+"/tls/key.pem"
	o.put(certFile, pair.cert)
	o.put(keyFile, pair.key)
	config := pair.presenting(t, pair)
	server := rig.StartEtcd(t, 1, config, "--cert-file", certFile, "--key-file", keyFile, "--trusted-ca-file", certFile, "--client-cert-auth")[0]
	c := rig.NewEtcdClient(t, nil, clientv3.Config{Endpoints: []string{server.URL}, TLS: config})

	secure, plain := set("endpoints", server.URL), set("endpoints", strings.Replace(server.URL, "https:", "http:", 1))
	ca, cert, key := set("ca_file", certFile), set("cert_file", certFile), set("key_file", keyFile)
	// Each message leads to the same connection.
	for words, broken := range map[advice.Words][]string{
		advice.Words("the server speaks TLS, not plain text: use https"):           {plain},
		advice.Words("ca_file, cert_file and key_file have no effect on"):          {plain, ca, cert, key},
		advice.Words("set ca_file to the CA that signed the server's certificate"): {secure, cert, key},
		advice.Words("set cert_file and key_file to a current client certificate"): {secure, ca},
		advice.Words("cert_file and key_file go together: set both, or neither"):   {secure, ca, cert, set("key_file", "")},
	} {
		value := set("value", string(words))
		o.configure(block("etcd_key", "/k", append(broken, value)...)).apply().exits(1).advises(words)
		o.configure(block("etcd_key", "/k", secure, ca, cert, key, value)).apply().changed()
		equal(t, "/k", get(t, c, "/k"), string(words))
	}
}
