package test

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

// A talker is one of two services that have a fault between them.
type talker struct {
	member
	cert    *x509.Certificate
	issuer  keyPair
	trusted []byte
	// scheme is the one that the member has for both peer URLs.
	scheme, token string
	lines         []string
}

// A peerFault makes two talkers unable to talk. Its cure is to leave the fault out.
type peerFault struct {
	name string
	make func(a, b *talker)
	// first and second are what each member's error says. second may be empty.
	first, second advice.Words
	// newFlags is true of a fault that 3.4.23 has no setting for.
	newFlags bool
}

func peerFaults(t *testing.T, revoked string) []peerFault {
	both := func(change func(*talker)) func(a, b *talker) { return func(a, b *talker) { change(a); change(b) } }
	other := newAuthority(t, "other", time.Now().AddDate(1, 0, 0))
	return []peerFault{
		{name: "ca", first: advice.Words("put the issuers of all peer certificates"),
			make: func(_, b *talker) { b.issuer, b.trusted = other, other.cert }},
		{name: "expired", first: advice.Words("renew the certificate, or correct the clock"),
			make: func(_, b *talker) { b.cert.NotAfter = time.Now().Add(-time.Hour) }},
		{name: "early", first: advice.Words("correct the clock, or the certificate's dates"),
			make: func(_, b *talker) { b.cert.NotBefore = time.Now().Add(time.Hour) }},
		{name: "usage", first: advice.Words("replace it with one with both serverAuth and clientAuth"),
			make: both(func(x *talker) { x.cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })},
		{name: "name", first: advice.Words("does not name the host in its peer URL"),
			make: both(func(x *talker) { x.cert.IPAddresses = leaf("", "127.0.0.1").IPAddresses })},
		{name: "source", first: advice.Words("to that certificate, or set peer_skip_client_san_verification"),
			make: both(func(x *talker) { x.cert.IPAddresses = leaf("", x.ip).IPAddresses })},
		{name: "allowed", first: advice.Words("add it to peer_cert_allowed_cn"),
			make: both(func(x *talker) { x.lines = []string{set("peer_cert_allowed_cn", "nobody")} })},
		{name: "revoked", first: advice.Words("revokes the peer's certificate"),
			make: both(func(x *talker) { x.cert.SerialNumber, x.lines = big.NewInt(7), []string{set("peer_crl_file", revoked)} })},
		{name: "version", first: advice.Words("give all members the same tls_min_version"), newFlags: true, make: func(a, b *talker) {
			a.lines, b.lines = []string{set("tls_min_version", "TLS1.3")}, []string{set("tls_max_version", "TLS1.2")}
		}},
		{name: "scheme", first: advice.Words("One side uses http and the other https"), second: advice.Words("see that peer's log for the reason"),
			make: func(_, b *talker) { b.scheme = "http" }},
		{name: "token", first: advice.Words("The two belong to different clusters"), make: func(_, b *talker) { b.token = "another" }},
	}
}

func (x *talker) service(t *testing.T, o *operator, pair []*talker, lines ...string) string {
	url := func(m member) string { return fmt.Sprintf("%s://%s:%d", x.scheme, m.ip, m.peerPort) }
	lines = append(lines, set("listen_client_urls", x.clientURL()), set("advertise_client_urls", x.clientURL()),
		set("listen_peer_urls", url(x.member)), set("initial_advertise_peer_urls", url(x.member)), set("initial_cluster_token", x.token),
		set("initial_cluster", pair[0].name+"="+url(pair[0].member)+","+pair[1].name+"="+url(pair[1].member)))
	if x.scheme == "https" {
		own := x.issuer.issue(t, x.cert)
		for setting, content := range map[string][]byte{"peer_cert_file": own.cert, "peer_key_file": own.key, "peer_trusted_ca_file": x.trusted} {
			o.write(x.name+"."+setting, string(content))
			lines = append(lines, set(setting, filepath.Join(o.dir, x.name+"."+setting)))
		}
		lines = append(lines, "peer_client_cert_auth = true")
	}
	return block("etcd_service", x.name, append(lines, x.lines...)...)
}

// Each fault meets one of the minors, whose logs differ. ETCDFORM_TEST_ALL_STEPS=1 tries every pair.
func TestServicesThatCannotTalk(t *testing.T) {
	t.Parallel()
	versions := []string{rig.V34, rig.V35, rig.V36, rig.V37}
	shifts := []int{testRandom(t).IntN(len(versions))}
	if allSteps() {
		shifts = []int{0, 1, 2, 3}
	}
	for _, shift := range shifts {
		t.Run(fmt.Sprint("shift ", shift), func(t *testing.T) { tryPeerFaults(t, slices.Concat(versions[shift:], versions[:shift])) })
	}
}

func tryPeerFaults(t *testing.T, versions []string) {
	o, mirror := onThisMachine(t), rig.NewMirror(t)
	ca := revokingCA(t, o)
	faults := peerFaults(t, filepath.Join(o.dir, "revoked.crl"))
	ms := freeMembers(t, 2*len(faults))
	configure := func(broken bool, lines ...string) *operator {
		var blocks []string
		for i, f := range faults {
			var pair []*talker
			for j := 2 * i; j < 2*i+2; j++ {
				ms[j].name, ms[j].ip = fmt.Sprint(f.name, j%2), "127.0.0.2"
				pair = append(pair, &talker{ms[j], leaf(ms[j].name, ms[j].ip, "127.0.0.1"), ca, ca.cert, "https", f.name, nil})
			}
			if broken {
				f.make(pair[0], pair[1])
			}
			version := versions[i%len(versions)]
			if f.newFlags && version == rig.V34 {
				version = rig.V35
			}
			for _, x := range pair {
				blocks = append(blocks, x.service(t, o, pair, append(slices.Clone(lines), fromMirror(mirror, version))...))
			}
		}
		return o.configure(blocks...)
	}

	r := configure(true, "service_timeout = 15").apply().exits(1)
	r.hides("open their peer ports")
	errs := map[string]string{}
	for _, resource := range r.document().Resources {
		errs[resource.Address] = resource.Error
	}
	for i, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			f.first.In(t, errs[ms[2*i].address()])
			if f.second != "" {
				f.second.In(t, errs[ms[2*i+1].address()])
			}
		})
	}
	o.plan().advises(faults[0].first)
	o.run("status").exits(1).advises(faults[0].first)

	// A member keeps the peer URLs and the cluster's ID that it was created with.
	for _, m := range ms {
		if slices.Contains([]string{"scheme1", "token1"}, m.name) {
			o.destroy("--target", m.address()).exits(0)
			must(t, os.Rename(filepath.Join(o.root, m.dataDir()), filepath.Join(o.root, m.dataDir()+".old")))
		}
	}
	configure(false, "service_timeout = 60").apply().exits(1).says("--recreate-empty scheme1", "--recreate-empty token1")
	o.apply("--recreate-empty", "scheme1", "--recreate-empty", "token1").exits(0)
	for i := range faults {
		put(t, ms[2*i:2*i+2].client(t), "/talks", "yes")
	}
}

// revokingCA writes revoked.crl, which lists the serial number 7.
func revokingCA(t *testing.T, o *operator) keyPair {
	template := caTemplate("peers")
	template.KeyUsage |= x509.KeyUsageCRLSign
	ca := keyPair{}.issue(t, template)
	list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(7), RevocationTime: time.Now()}},
	}, ca.parse(t).Leaf, ca.parse(t).PrivateKey.(crypto.Signer))
	must(t, err)
	o.write("revoked.crl", string(list))
	return ca
}

// plan cannot see that a certificate is revoked, and only the voter's log says so.
func TestAMemberThatIsTurnedAwayAtItsJoin(t *testing.T) {
	t.Parallel()
	ms, o := freeMembers(t, 2), onThisMachine(t)
	ca := revokingCA(t, o)
	o.write("ca.crt", string(ca.cert))
	declare := func(m member, serial int64, lines ...string) string {
		template := leaf(m.name, m.ip)
		template.SerialNumber = big.NewInt(serial)
		pair := ca.issue(t, template)
		o.write(m.name+".pem", string(pair.cert)+string(pair.key))
		file := filepath.Join(o.dir, m.name+".pem")
		return m.block(append(lines, set("peer_cert_file", file), set("peer_key_file", file), set("peer_trusted_ca_file", filepath.Join(o.dir, "ca.crt")))...)
	}
	voter := declare(ms[0], 1, set("peer_crl_file", filepath.Join(o.dir, "revoked.crl")))
	o.configure(block("etcd_cluster", "main", voter)).apply().changed(mainCluster)
	r := o.configure(block("etcd_cluster", "main", voter, declare(ms[1], 7))).apply().exits(1)
	r.says("member etcd0 on this machine: a connection from 127.0.0.1 failed.*revoked").hides("peer port")
	o.configure(block("etcd_cluster", "main", voter, declare(ms[1], 8))).apply().changed(mainCluster)
	o.run("status").exits(0)
}
