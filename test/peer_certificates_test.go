package test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// followedBy is the same key, with more certificates in its file.
func (p keyPair) followedBy(others ...keyPair) keyPair {
	for _, other := range others {
		p.cert = slices.Concat(p.cert, other.cert)
	}
	return p
}

// askVersion makes a new connection to one of a member's ports.
func (m member) askVersion(port int, config *tls.Config) error {
	client := http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("https://%s:%d/version", m.ip, port))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestAnIntermediateCA(t *testing.T) {
	t.Parallel()
	root := keyPair{}.issue(t, caTemplate("root"))
	middle := root.issue(t, caTemplate("middle"))
	clients, peers := middle.issue(t, caTemplate("clients")), middle.issue(t, caTemplate("peers"))
	// use declares one member, and a client.
	use := func(o *operator, ms members, clientCA, peerCA keyPair, lines ...string) *operator {
		for name, p := range map[string]keyPair{"ca": clientCA, "peer_ca": peerCA} {
			o.writePair(name, p)
			lines = append(lines, set(name+"_cert_file", name+".crt"), set(name+"_key_file", name+".key"))
		}
		return o.configure(ms.cluster(tlsBlock(lines...)), block("etcd_certificate", "app", inCluster, set("directory", filepath.Join(o.dir, "app"))))
	}
	app := func(o *operator) keyPair { return readPair(o.t, o.dir+"/app/client") }

	t.Run("a new cluster", func(t *testing.T) {
		ms, o := freeMembers(t, 1), onThisMachine(t)
		m := ms[0]
		limited := func(edit func(*x509.Certificate)) keyPair { return middle.issue(t, caTemplate("limited", edit)) }
		serversOnly := limited(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })
		oldRoot := keyPair{}.issue(t, caTemplate("old", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }))
		use(o, ms, serversOnly, peers).plan().exits(1).says("its client certificate would be rejected.*lacks clientAuth")
		use(o, ms, clients, serversOnly).refuses("its peer certificate would be rejected.*lacks clientAuth")
		use(o, ms, oldRoot.issue(t, caTemplate("new")).followedBy(oldRoot), peers).plan().exits(1).says(`old.* expired`)
		use(o, ms, keyPair{middle.followedBy(clients).cert, clients.key}, peers).plan().exits(1).says(`the key belongs to "clients"`)
		use(o, ms, clients.followedBy(root), peers).plan().advises(advice.Words("cannot verify the members: add it to the file"))
		use(o, ms, clients.followedBy(middle, root), peers).plan().advises(advice.Words("If that is not meant, remove it from the file"))

		// localhost and ::1 are outside these constraints, and nobody asked for those names.
		narrow := limited(func(c *x509.Certificate) {
			c.PermittedDNSDomains, c.PermittedIPRanges = []string{"example.test"}, []*net.IPNet{{IP: net.IP{127, 0, 0, 0}, Mask: net.CIDRMask(8, 32)}}
		}).followedBy(middle)
		use(o, ms, narrow, peers, `extra_sans = ["etcd.other.test"]`).plan().exits(1).says("do not permit etcd.other.test")
		use(o, ms, narrow, peers.followedBy(middle, root), `extra_sans = ["etcd.example.test"]`).apply().changed(mainCluster).hides("ca_cert_file")
		o.converged()

		must(t, m.askVersion(m.clientPort, root.presenting(t, app(o))))
		must(t, m.askVersion(m.peerPort, root.presenting(t, peers.issue(t, leaf("peer", m.ip)))))
		sibling := clients.issue(t, leaf("root", m.ip)).followedBy(clients, middle)
		equal(t, "another CA's client is turned away", m.askVersion(m.clientPort, root.presenting(t, sibling)) != nil, true)
		equal(t, "a client is turned away from the peer port", m.askVersion(m.peerPort, root.presenting(t, app(o))) != nil, true)
	})

	t.Run("a cluster of the last release", func(t *testing.T) {
		ms, o := freeMembers(t, 1), onThisMachine(t)
		m := ms[0]
		use(o, ms, clients, peers.followedBy(middle, root))
		liveCluster{operator: o}.released().apply().changed(mainCluster)
		equal(t, "the root alone is not enough", m.askVersion(m.clientPort, root.presenting(t, app(o))) != nil, true)
		before := processesUnder(o.root)

		use(o, ms, clients.followedBy(middle), peers.followedBy(middle, root)).apply().changed(mainCluster, "etcd_certificate.app").clusterSteps()
		equal(t, "processes", processesUnder(o.root), before)
		must(t, m.askVersion(m.clientPort, root.presenting(t, app(o))))
		equal(t, "certificates in client.crt", len(app(o).parse(t).Certificate), 3)
		o.converged()
	})
}

func TestAPatchWithAKnownDataBug(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 1), onThisMachine(t)
	program := func(version string) string { return set("etcd_bin", filepath.Join(rig.Etcd(t, version), "etcd")) }
	o.configure(ms.cluster(program(rig.V35Old))).plan().advises(advice.Words(", or a later 3.")).says("has a known data bug", `upgrade to 3\.5\.23`)
	o.configure(ms.service(0, program(rig.V35Old))).plan().says("known data bug")
	o.configure(ms.cluster(program(rig.V35))).plan().says("create a new cluster").hides("data bug")
}
