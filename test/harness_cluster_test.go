package test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

const (
	mainCluster = "etcd_cluster.main"
	// inCluster connects a key or a certificate to the cluster.
	inCluster = "cluster = " + mainCluster
)

// overSSH is inLab for an operator whose ~/.ssh logs in as user, and knows the hosts that the lab has now.
func overSSH(t *testing.T, lab *rig.Lab, user string) *operator {
	t.Helper()
	o := inLab(t, lab)
	known, err := os.ReadFile(lab.KnownHostsFile)
	must(t, err)
	o.put(o.sshFile("known_hosts"), known)
	o.put(o.sshFile("config"), fmt.Appendf(nil, "Host *\n  User %s\n  IdentityFile %s\n", user, lab.KeyFile))
	return o
}

func (o *operator) sshFile(name string) string {
	return filepath.Join(filepath.Dir(o.dir), ".ssh", name)
}

// startOver gives every host a new disk, and loses the record.
func startOver(o *operator, lab *rig.Lab) {
	o.t.Helper()
	for _, h := range lab.Hosts {
		h.Fresh()
	}
	must(o.t, os.RemoveAll(filepath.Join(o.dir, ".etcdform")))
}

func on(h *rig.Host) string { return "on = host." + h.Name }

func hostBlock(h *rig.Host, attributes ...string) string {
	return block("host", h.Name, append([]string{set("address", h.Address)}, attributes...)...)
}

func hostBlocks(hosts []*rig.Host) string {
	var blocks strings.Builder
	for _, h := range hosts {
		blocks.WriteString(hostBlock(h))
	}
	return blocks.String()
}

// block returns a member block, with overrides.
func (m member) block(attributes ...string) string {
	var lines []string
	if m.host != nil {
		lines = append(lines, on(m.host))
	}
	if m.clientPort != 2379 || m.peerPort != 2380 {
		lines = append(lines, fmt.Sprint("client_port = ", m.clientPort), fmt.Sprint("peer_port = ", m.peerPort))
	}
	return block("member", m.name, append(lines, attributes...)...)
}

// cluster returns the etcd_cluster block of these members, with more attributes or blocks.
func (ms members) cluster(lines ...string) string {
	lines = slices.Clone(lines)
	for _, m := range ms {
		lines = append(lines, m.block())
	}
	return block("etcd_cluster", "main", lines...)
}

func tlsBlock(attributes ...string) string {
	return "tls {\n  " + strings.Join(attributes, "\n  ") + "\n}"
}

func (m member) secureURL() string { return fmt.Sprintf("https://%s:%d", m.ip, m.clientPort) }

// file returns the path of one of the member's certificates or keys on its host.
func (m member) file(name string) string { return "/etc/etcdform/" + m.name + "/" + name }

// A keyPair is a certificate and its key, in PEM.
type keyPair struct{ cert, key []byte }

// authority returns the generated "ca" or "peer-ca".
func (m member) authority(name string) keyPair {
	return keyPair{m.host.ReadFile(m.file("pki/" + name + ".crt")), m.host.ReadFile(m.file(name + ".key"))}
}

func (p keyPair) parse(t *testing.T) tls.Certificate {
	t.Helper()
	parsed, err := tls.X509KeyPair(p.cert, p.key)
	must(t, err)
	return parsed
}

// issue signs a certificate for a new key. The zero keyPair has it sign itself.
func (p keyPair) issue(t *testing.T, template *x509.Certificate) keyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return p.issueFor(t, key, template)
}

func (p keyPair) issueFor(t *testing.T, key crypto.Signer, template *x509.Certificate) keyPair {
	t.Helper()
	parent, signer := template, any(key)
	if p.cert != nil {
		ca := p.parse(t)
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return keyPair{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
}

// leaf is the template of a certificate that serves and logs in.
func leaf(commonName string, ips ...string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		NotBefore:   time.Now().AddDate(0, 0, -2),
		NotAfter:    time.Now().AddDate(5, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, ip := range ips {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(ip))
	}
	return template
}

// presenting trusts this CA, and offers the certificate even to a server that asks for another issuer's.
func (p keyPair) presenting(t *testing.T, client keyPair) *tls.Config {
	t.Helper()
	roots, cert := x509.NewCertPool(), client.parse(t)
	roots.AppendCertsFromPEM(p.cert)
	return &tls.Config{
		RootCAs:              roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
	}
}

// login trusts this CA, and is etcd's root by a certificate from it.
func (p keyPair) login(t *testing.T) *tls.Config {
	t.Helper()
	return p.presenting(t, p.issue(t, leaf("root")))
}

// secureClient is client for an etcd_cluster with generated CAs.
func (ms members) secureClient(t *testing.T) *clientv3.Client {
	t.Helper()
	return ms.clientWith(t, ms[0].authority("ca").login(t))
}

// clientWith dials each of these members from its own host, and any other from the first one's.
func (ms members) clientWith(t *testing.T, config *tls.Config) *clientv3.Client {
	t.Helper()
	var endpoints []string
	for _, m := range ms {
		endpoints = append(endpoints, m.secureURL())
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		i := slices.IndexFunc(ms, func(m member) bool { return strings.HasPrefix(address, m.ip+":") })
		return ms[max(i, 0)].host.Dial(ctx, network, address)
	}
	return rig.NewEtcdClient(t, dial, clientv3.Config{Endpoints: endpoints, TLS: config})
}

func (ms members) without(name string) members {
	return slices.DeleteFunc(slices.Clone(ms), func(m member) bool { return m.name == name })
}

func (ms members) pids() map[string]string {
	pids := map[string]string{}
	for _, m := range ms {
		pids[m.name] = m.pid()
	}
	return pids
}

func (ms members) leader(t *testing.T) member {
	t.Helper()
	c := ms.secureClient(t)
	return call(t, func(ctx context.Context) (member, error) {
		for _, m := range ms {
			if s, err := c.Status(ctx, m.secureURL()); err == nil && s.Leader == s.Header.MemberId {
				return m, nil
			}
		}
		return member{}, fmt.Errorf("none of %d members leads", len(ms))
	})
}

// An identity is what makes a cluster the same one as before.
type identity struct {
	ClusterID  uint64
	MemberIDs  map[string]uint64
	CA, PeerCA string
}

// identity also checks that each member serves a linearizable read, and that they all agree.
func (ms members) identity(t *testing.T) identity {
	t.Helper()
	var all []identity
	for i, m := range ms {
		c := ms[i : i+1].secureClient(t)
		all = append(all, identity{
			ClusterID: read(t, c, "/").Header.ClusterId,
			MemberIDs: memberIDs(t, c),
			CA:        string(m.authority("ca").cert),
			PeerCA:    string(m.authority("peer-ca").cert),
		})
		equal(t, "the cluster according to "+m.name, all[i], all[0])
	}
	return all[0]
}

// rememberCluster writes a key, and returns a check that it and the cluster's identity are still there.
func (ms members) rememberCluster(t *testing.T) func(*testing.T) {
	t.Helper()
	put(t, ms.secureClient(t), "/kept", "yes")
	before := ms.identity(t)
	return func(t *testing.T) {
		t.Helper()
		equal(t, "identity", ms.identity(t), before)
		equal(t, "/kept", get(t, ms.secureClient(t), "/kept"), "yes")
	}
}

// finishOnListed is finish over the members that the cluster lists now.
func (w *writer) finishOnListed() {
	w.t.Helper()
	list := call(w.t, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return w.client.MemberList(ctx) })
	var endpoints []string
	for _, m := range list.Members {
		if m.IsLearner || len(m.ClientURLs) == 0 {
			w.t.Fatalf("member %x at %v has not finished joining", m.ID, m.PeerURLs)
		}
		endpoints = append(endpoints, m.ClientURLs[0])
	}
	w.client.SetEndpoints(endpoints...)
	w.finish()
}

// health maps each member in the output of status --json to its health.
func (r *result) health() map[string]string {
	r.t.Helper()
	var status struct {
		Clusters []struct {
			Members []struct{ Name, Health string }
		}
	}
	r.decode(&status)
	health := map[string]string{}
	for _, c := range status.Clusters {
		for _, m := range c.Members {
			health[m.Name] = m.Health
		}
	}
	return health
}

// firewall adds nftables rules for what a host receives and sends, and returns their removal.
func firewall(h *rig.Host, input, output string) (remove func()) {
	h.Sh(`nft -f - <<-END
		table inet test {
			chain input { type filter hook input priority 0; iif lo accept; ` + input + `
			}
			chain output { type filter hook output priority 0; oif lo accept; ` + output + `
			}
		}
	END`)
	return func() { h.Sh("nft delete table inet test") }
}

// crashingBinary is etcdform with the tag crashpoints. A stable path lets go build skip the link.
var crashingBinary = sync.OnceValues(func() (string, error) {
	path, err := filepath.Abs(filepath.Join("..", "bin", "etcdform-crashpoints"))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-tags=crashpoints", "-ldflags=-s -w", "-o", path, "../cmd/etcdform")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return path, nil
})

// withCrashPoints is the operator with crashingBinary. To a saved plan, the etcd that is built into it is another one.
func (o *operator) withCrashPoints() *operator {
	o.t.Helper()
	crashing := *o
	var err error
	crashing.binary, err = crashingBinary()
	must(o.t, err)
	return &crashing
}

var crashPoint = regexp.MustCompile(`(?m)^crash point \d+: .*`)

// crashAt applies until crash point n, or to the end if n is 0. It returns the points that the run reached.
func (o *operator) crashAt(n int) (points []string, killed bool) {
	o.t.Helper()
	crashing := o.withCrashPoints()
	crashing.env = append(slices.Clone(o.env), fmt.Sprint("ETCDFORM_CRASH_AT=", n))
	var r *result
	if o.crashing == nil {
		r = crashing.apply()
	} else {
		r = crashing.run(o.crashing[0], append(o.crashing[1:], "--json")...)
	}
	points = crashPoint.FindAllString(r.stderr, -1)
	if len(points) == 0 {
		r.fail("the run met no crash point")
	}
	if killed = len(points) == n; killed {
		r.exits(-1)
	} else {
		r.changed()
	}
	return points, killed
}

func allSteps() bool { return os.Getenv("ETCDFORM_TEST_ALL_STEPS") == "1" }

// killedAtSteps kills an apply at the beginning, parts and end of its steps. Before each run, prepare brings about the
// state that it starts from; afterwards, finish applies again and checks the outcome.
//
// ETCDFORM_TEST_ALL_STEPS=1 tries every point. Otherwise testSeed picks one.
func killedAtSteps(t *testing.T, o *operator, prepare, finish func(*testing.T)) {
	t.Helper()
	try := func(n int) (points []string, killed bool) {
		// A subtest that -run leaves out must not end the walk, nor make it endless.
		killed = n < 1000
		step(t, fmt.Sprint("crash point ", n), func(t *testing.T) {
			prepare(t)
			points, killed = o.in(t).crashAt(n)
			t.Log(points[len(points)-1])
			finish(t)
		})
		return points, killed
	}
	if allSteps() {
		for n, killed := 1, true; killed; n++ {
			_, killed = try(n)
		}
		return
	}
	if points, _ := try(0); len(points) > 0 {
		try(1 + testRandom(t).IntN(len(points)))
	}
}
