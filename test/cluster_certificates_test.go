package test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// served returns the certificates that new handshakes find: each member's on the client port, then on the peer port.
func (ms members) served(t *testing.T) (certs []*x509.Certificate) {
	t.Helper()
	for _, m := range ms {
		certs = append(certs, m.handshake(t, m.clientPort, m.authority("ca")), m.handshake(t, m.peerPort, m.authority("peer-ca")))
	}
	return certs
}

func (m member) handshake(t *testing.T, port int, ca keyPair) *x509.Certificate {
	t.Helper()
	config := ca.login(t)
	config.ServerName = m.ip
	raw, err := m.host.Dial(t.Context(), "tcp", fmt.Sprintf("%s:%d", m.ip, port))
	must(t, err)
	conn := tls.Client(raw, config)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	must(t, conn.Handshake())
	return conn.ConnectionState().PeerCertificates[0]
}

func TestClusterCertificates(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 3)
	ms := membersAcross(lab.Hosts)
	o := overSSH(t, lab, "ops")
	configure := func(t *testing.T, attributes ...string) *operator {
		return o.in(t).configure(hostBlocks(lab.Hosts), ms.cluster(tlsBlock(attributes...)))
	}
	configure(t).apply().changed(mainCluster)
	intact := ms.rememberCluster(t)
	before := ms.identity(t)
	// sameCAs allows a host to have none.
	sameCAs := func(t *testing.T) {
		t.Helper()
		for _, m := range ms {
			for name, want := range map[string]string{"ca": before.CA, "peer-ca": before.PeerCA} {
				if _, err := m.host.Try("test -e " + m.file("pki/"+name+".crt")); err == nil {
					equal(t, name+" of "+m.name, string(m.host.ReadFile(m.file("pki/"+name+".crt"))), want)
				}
			}
		}
	}

	step(t, "renewal restarts nothing", func(t *testing.T) {
		pids := ms.pids()
		w := startWriter(t, ms.secureClient(t))

		o := configure(t, set("validity", "800d"), set("renew_before", "400d"))
		o.apply().changed(mainCluster)
		for _, cert := range ms.served(t) {
			equal(t, cert.Subject.CommonName+" is renewed", cert.NotAfter.After(time.Now().AddDate(0, 0, 790)), true)
		}
		o.converged()

		o = configure(t, `extra_sans = ["etcd.example.test", "192.0.2.7"]`)
		o.apply().changed(mainCluster)
		for _, m := range ms {
			cert := m.handshake(t, m.clientPort, m.authority("ca"))
			must(t, cert.VerifyHostname("etcd.example.test"))
			must(t, cert.VerifyHostname("192.0.2.7"))
		}
		o.converged()

		w.finishOnListed()
		equal(t, "processes", ms.pids(), pids)
		intact(t)
	})

	step(t, "all have expired", func(t *testing.T) {
		// The other name is what has them issued again.
		configure(t, set("validity", "15s"), set("renew_before", "1s"), `extra_sans = ["brief.example.test"]`).apply().changed(mainCluster)
		for _, m := range ms {
			rig.Eventually(t, patience, "the certificates of "+m.name+" to expire", func() error {
				for _, name := range []string{"server", "peer"} {
					path := m.file("pki/current/" + name)
					cert := pairOn(m.host, path).parse(t).Leaf
					if time.Now().Before(cert.NotAfter) {
						return fmt.Errorf("%s lasts until %s", name, cert.NotAfter)
					}
				}
				return nil
			})
		}
		// Connections outlive their certificates, so only a restart takes the quorum away.
		ms.crashAndStart()
		o := configure(t)
		o.run("status").exits(1).advises(advice.Words("has expired: apply renews those that etcdform issued"))
		o.apply().changed(mainCluster)
		intact(t)
		o.converged()
	})

	keys := func(m member) string { return m.file("{ca,peer-ca}.key") }

	step(t, "CA keys are missing on one host", func(t *testing.T) {
		pids, want := ms.pids(), ms[0].host.Sh("sha256sum "+keys(ms[0]))
		ms[0].host.Sh("rm " + keys(ms[0]))
		o.in(t).apply().changed(mainCluster)
		equal(t, "CA keys", ms[0].host.Sh("sha256sum "+keys(ms[0])), want)
		equal(t, "processes", ms.pids(), pids)
		intact(t)
	})

	step(t, "CA keys are missing on all hosts", func(t *testing.T) {
		for _, m := range ms {
			m.host.Sh("mkdir /root/saved; mv " + keys(m) + " /root/saved")
		}
		// With nothing to sign, the run may pass.
		o := o.in(t)
		o.leavesAlone(func() { o.apply() })
		configure(t, `extra_sans = ["unsigned.example.test"]`).refuses(`\bCA\b`, "key")
		sameCAs(t)
		for _, m := range ms {
			m.host.Sh("mv /root/saved/* " + m.file(""))
		}
		configure(t).converged()
	})

	step(t, "the first host is rebuilt", func(t *testing.T) {
		ms[0].host.Fresh()
		// Whether or not the host joins again, the cluster and its CAs stay.
		o.in(t).apply()
		sameCAs(t)
		equal(t, "cluster ID", ms[1:].identity(t).ClusterID, before.ClusterID)
		equal(t, "/kept", get(t, ms[1:].secureClient(t), "/kept"), "yes")
	})
}

func TestClusterWithOwnCertificates(t *testing.T) {
	t.Parallel()
	lab := rig.NewLab(t, 1)
	ms := membersAcross(lab.Hosts)
	m := ms[0]
	o := overSSH(t, lab, "ops")
	future, past := time.Now().AddDate(10, 0, 0), time.Now().AddDate(0, 0, -1)
	ca, peerCA := newAuthority(t, "clients", future), newAuthority(t, "peers", future)

	type flaw struct {
		pair keyPair
		says string
	}
	// check goes through the flawed pairs, then creates the cluster with the good one.
	check := func(t *testing.T, o *operator, use func(keyPair), good keyPair, flaws ...flaw) {
		t.Helper()
		for _, f := range flaws {
			use(f.pair)
			o.plan().exits(1).says(f.says)
			o.refuses(f.says)
		}
		use(good)
		o.apply().changed(mainCluster)
		put(t, ms.clientWith(t, ca.login(t)), "/own", "yes")
		m.handshake(t, m.peerPort, peerCA)
		o.run("status").exits(0)
		o.converged()
		equal(t, "CA keys on the host", m.host.Sh("find /etc -name ca.key -o -name peer-ca.key"), "")
	}

	step(t, "the operator's CA", func(t *testing.T) {
		o := o.in(t).configure(hostBlocks(lab.Hosts), ms.cluster(tlsBlock(
			set("ca_cert_file", "ca.crt"), set("ca_key_file", "ca.key"),
			set("peer_ca_cert_file", "peer-ca.crt"), set("peer_ca_key_file", "peer-ca.key"),
		)))
		o.writePair("peer-ca", peerCA)
		check(t, o, func(p keyPair) { o.writePair("ca", p) }, ca,
			flaw{keyPair{ca.cert, peerCA.key}, "match|go with"},
			flaw{ca.issue(t, leaf("leaf")), `not a CA|cannot sign|authority`},
			flaw{newAuthority(t, "old", past), "expired"},
		)
	})

	step(t, "ready-made certificates", func(t *testing.T) {
		startOver(o.in(t), lab)
		// The account that runs etcd does not exist yet, so it cannot own the keys.
		write := func(name string, p keyPair) {
			m.host.WriteFile("/etc/own/"+name+".crt", p.cert, 0o644)
			m.host.WriteFile("/etc/own/"+name+".key", p.key, 0o644)
		}
		m.host.WriteFile("/etc/own/ca.crt", ca.cert, 0o644)
		m.host.WriteFile("/etc/own/peer-ca.crt", peerCA.cert, 0o644)
		write("peer", peerCA.issue(t, leaf(m.name, m.ip)))
		own := block("etcd_cluster", "main", m.block(
			set("cert_file", "/etc/own/server.crt"), set("key_file", "/etc/own/server.key"),
			set("trusted_ca_file", "/etc/own/ca.crt"), "client_cert_auth = true",
			set("peer_cert_file", "/etc/own/peer.crt"), set("peer_key_file", "/etc/own/peer.key"),
			set("peer_trusted_ca_file", "/etc/own/peer-ca.crt"), "peer_client_cert_auth = true",
		))
		o := o.in(t).configure(hostBlocks(lab.Hosts), own)
		good, old := ca.issue(t, leaf(m.name, m.ip, "127.0.0.1")), leaf(m.name, m.ip, "127.0.0.1")
		old.NotAfter = past
		check(t, o, func(p keyPair) { write("server", p) }, good,
			flaw{keyPair{good.cert, ca.key}, "match|go with"},
			flaw{ca.issue(t, old), "expired|valid only"},
			flaw{ca.issue(t, leaf(m.name, "192.0.2.7")), "does not name"},
		)

		o.configure(hostBlocks(lab.Hosts), ms.cluster()).apply().exits(1).advises(advice.Words("cert_file and the rest"))
		o.configure(hostBlocks(lab.Hosts), own).converged()

		old.NotAfter = time.Now().AddDate(0, 0, 2)
		write("server", ca.issue(t, old))
		o.plan().advises(advice.Words("etcdform did not issue it: replace it"))
		write("server", good)
		o.apply().exits(0).hides("did not issue it")
		equal(t, "/own", get(t, ms.clientWith(t, ca.login(t)), "/own"), "yes")
	})
}

func TestTroubleWithTheCA(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	o.configure(ms.cluster()).apply().changed(mainCluster)
	o.ctl("put", "/kept", "yes").exits(0)
	file := func(m member, name string) string { return filepath.Join(o.root, m.file(name)) }
	// lose takes a file from these members, and returns its content and the way to put it back.
	lose := func(t *testing.T, name string, from members) (content []byte, putBack func()) {
		content = readFile(t, file(ms[0], name))
		for _, m := range from {
			must(t, os.Remove(file(m, name)))
		}
		return content, func() { o.in(t).put(file(from[0], name), content) }
	}
	healthy := func(o *operator) {
		o.t.Helper()
		o.apply().exits(0).hides("no member that answers")
		o.run("status").exits(0)
		equal(o.t, "/kept", o.value("/kept"), "yes")
	}
	other, snapshot := newAuthority(t, "other", time.Now().AddDate(10, 0, 0)), filepath.Join(o.dir, "etcd.db")
	named := []string{set("ca_cert_file", "ca.crt"), set("ca_key_file", "ca.key")}

	step(t, "tls names another", func(t *testing.T) {
		o := o.in(t).configure(ms.cluster(tlsBlock(named...)))
		o.writePair("ca", other)
		o.apply().exits(1).advises(advice.Words("set tls back to the old CA"))
		o.save(snapshot).exits(0).hides("quorum")
		o.run("status").exits(0)
		equal(t, "/kept", o.value("/kept"), "yes")
		healthy(o.configure(ms.cluster()))
	})
	step(t, "tls is turned off, and the manager changed", func(t *testing.T) {
		o := o.in(t).configure(ms.cluster(tlsBlock("enabled = false"), set("service_manager", "systemd")))
		o.apply().exits(1)
		o.save(snapshot).exits(0).hides("quorum")
		o.run("status").exits(0)
		equal(t, "/kept", o.value("/kept"), "yes")
		healthy(o.configure(ms.cluster()))
	})
	step(t, "the members disagree", func(t *testing.T) {
		o := o.in(t)
		_, putBack := lose(t, "pki/ca.crt", ms[1:])
		o.put(file(ms[1], "pki/ca.crt"), other.cert)
		o.apply().exits(1).advises(advice.Words("in the majority: put the right one back"))
		putBack()
		healthy(o)
	})
	step(t, "its key is missing", func(t *testing.T) {
		o := o.in(t)
		cert := readFile(t, file(ms[0], "pki/ca.crt"))
		for i, mend := range []func(key []byte, putBack func(), san string){
			func(_ []byte, putBack func(), _ string) { putBack() },
			func(key []byte, _ func(), san string) {
				o.write("ca.crt", string(cert))
				o.write("ca.key", string(key))
				o.configure(ms.cluster(tlsBlock(append(named, san)...)))
			},
		} {
			key, putBack := lose(t, "ca.key", ms)
			o.apply().exits(0).advises(advice.Words("so no certificate can be renewed: put it back, or name it in tls"))
			san := fmt.Sprintf(`extra_sans = ["name%d.example.test"]`, i)
			o.configure(ms.cluster(tlsBlock(san))).apply().exits(1).advises(advice.Words("Put the key back, or name it in tls"))
			mend(key, putBack, san)
			healthy(o)
		}
	})
	step(t, "its certificate is missing", func(t *testing.T) {
		o := o.in(t)
		key := readFile(t, filepath.Join(o.dir, "ca.key"))
		o.put(file(ms[0], "ca.key"), key)
		missing := advice.Words("put the file back from a backup. Only if no copy is left")
		_, putBack := lose(t, "pki/ca.crt", ms)
		o.configure(ms.cluster()).apply().exits(1).advises(missing)
		putBack()
		healthy(o)

		lose(t, "pki/ca.crt", ms)
		o.apply().exits(1).advises(missing)
		o.save(snapshot).exits(0)
		o.restore(snapshot).exits(0)
		healthy(o)
	})
}

func TestChangingTheOperatorsPeerCA(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	future := time.Now().AddDate(10, 0, 0)
	old, next := newAuthority(t, "old", future), newAuthority(t, "next", future)
	for name, ca := range map[string]keyPair{"old": old, "next": next} {
		peer := ca.issue(t, leaf("peer", ms[0].ip, ms[1].ip))
		o.writePair(name, peer)
		o.write(name+"-ca.crt", string(ca.cert))
	}
	o.write("both-ca.crt", string(old.cert)+string(next.cert))
	use := func(issuer, trusted string) *operator {
		return o.configure(ms.cluster(
			set("peer_cert_file", filepath.Join(o.dir, issuer+".crt")), set("peer_key_file", filepath.Join(o.dir, issuer+".key")),
			set("peer_trusted_ca_file", filepath.Join(o.dir, trusted+"-ca.crt")),
		))
	}
	use("old", "old").apply().changed(mainCluster)
	o.ctl("put", "/kept", "yes").exits(0)

	o.leavesAlone(func() { use("next", "next").apply().exits(1).advises(advice.Words("Change a CA in three applies")) })
	for _, phase := range [][2]string{{"old", "both"}, {"next", "both"}, {"next", "next"}} {
		use(phase[0], phase[1]).apply().changed(mainCluster)
	}
	o.run("status").exits(0)
	equal(t, "/kept", o.value("/kept"), "yes")
}
