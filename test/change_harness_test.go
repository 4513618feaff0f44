package test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/test/rig"
)

// eachMember starts the lines of changeFiles.cluster that go in every member block, with its NAME.
const eachMember = "\n# each member\n"

// changeFiles are one version of the files of a changingCluster.
type changeFiles struct {
	version string
	// cluster, tls and app are lines of the cluster, its tls block, and its one etcd_certificate.
	cluster, tls, app string
	// more are further blocks.
	more string
}

func (f changeFiles) plain() bool { return strings.Contains(f.tls, "enabled = false") }

// A changingCluster goes through a change in phases, in a lab or on this machine.
type changingCluster struct {
	liveCluster
	ms     members
	source *rig.Mirror
	files  changeFiles
}

func changingInLab(t *testing.T, options ...rig.Option) *changingCluster {
	t.Helper()
	lab := rig.NewLab(t, 3, options...)
	return &changingCluster{liveCluster: liveCluster{operator: overSSH(t, lab, "root"), lab: lab}, ms: membersAcross(lab.Hosts), source: lab.Mirror()}
}

func changingHere(t *testing.T) *changingCluster {
	t.Helper()
	return &changingCluster{liveCluster: liveCluster{operator: onThisMachine(t)}, ms: freeMembers(t, 3), source: rig.NewMirror(t)}
}

// use replaces the configuration.
func (c *changingCluster) use(f changeFiles) *operator {
	c.files = f
	etcd := fromMirror(c.source, f.version)
	if strings.Contains(f.cluster, `"docker"`) {
		etcd = image(c.lab.Registry().Repo(), f.version)
	}
	lines := []string{etcd, cheapHashes, tlsBlock(f.tls)}
	shared, own, _ := strings.Cut(f.cluster, eachMember)
	for _, m := range c.ms {
		lines = append(lines, m.block(strings.ReplaceAll(own, "NAME", m.name)))
	}
	blocks := []string{f.more, block("etcd_cluster", "main", append(lines, shared)...)}
	if c.lab != nil {
		blocks = append(blocks, hostBlocks(c.lab.Hosts))
	}
	if !f.plain() {
		blocks = append(blocks, block("etcd_certificate", "app", inCluster, set("directory", "app"), f.app))
	}
	return c.configure(blocks...)
}

// withFirstMember adds a line to that member's block.
func (c *changingCluster) withFirstMember(line string) *operator {
	const head = `member "etcd0" {`
	return c.configure(strings.Replace(string(readFile(c.t, c.dir+"/main.hcl")), head, head+"\n"+line, 1))
}

// create starts afresh.
func (c *changingCluster) create(f changeFiles) *changingCluster {
	c.t.Helper()
	if c.files != (changeFiles{}) {
		c.erase()
		must(c.t, os.RemoveAll(filepath.Join(c.dir, "app")))
	}
	c.use(f).apply().changed(mainCluster)
	c.keeping()
	return c
}

// step has the operator report to a subtest.
func (c *changingCluster) step(name string, check func(*testing.T)) {
	c.t.Helper()
	outer := c.operator
	step(c.t, name, func(t *testing.T) {
		c.operator = outer.in(t)
		defer func() { c.operator = outer }()
		check(t)
	})
}

func (c *changingCluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if c.lab == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return c.lab.Dial(ctx, network, address)
}

// pathOn leads from this machine to a path on a member's host.
func (c *changingCluster) pathOn(m member, name string) string {
	if m.host == nil {
		return filepath.Join(c.root, name)
	}
	return filepath.Join(m.host.Root, name)
}

// ca returns the generated "ca" or "peer-ca" that the first member has now.
func (c *changingCluster) ca(name string) keyPair {
	m := c.ms[0]
	return keyPair{readFile(c.t, c.pathOn(m, m.file("pki/"+name+".crt"))), readFile(c.t, c.pathOn(m, m.file(name+".key")))}
}

// app returns the etcd_certificate's pair as it is now.
func (c *changingCluster) app() keyPair { return readPair(c.t, c.dir+"/app/client") }

// rereading is the TLS of a client that reads its files at each handshake, as a reload would have it do.
func rereading(trusted func() ([]byte, error), own func() (tls.Certificate, error)) *tls.Config {
	return &tls.Config{
		// VerifyConnection stands in, with the CAs of the moment.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			bundle, err := trusted()
			options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM(bundle)
			for _, cert := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			if err == nil {
				_, err = state.PeerCertificates[0].Verify(options)
			}
			return err
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := own()
			return &pair, err
		},
	}
}

// fromFiles is rereading for the directory of an etcd_certificate.
func fromFiles(dir string) *tls.Config {
	return rereading(
		func() ([]byte, error) { return os.ReadFile(dir + "/ca.crt") },
		func() (tls.Certificate, error) { return tls.LoadX509KeyPair(dir+"/client.crt", dir+"/client.key") })
}

// client uses the files of the etcd_certificate, or else plain HTTP.
func (c *changingCluster) client(secure bool) *clientv3.Client {
	config := clientv3.Config{Endpoints: c.ms.endpoints()}
	if secure {
		config.TLS = fromFiles(filepath.Join(c.dir, "app"))
		for i, m := range c.ms {
			config.Endpoints[i] = m.secureURL()
		}
	}
	return rig.NewEtcdClient(c.t, c.dial, config)
}

// serving runs an action under a writer.
func (c *changingCluster) serving(secure bool, action func()) {
	c.t.Helper()
	w := startWriter(c.t, c.client(secure))
	action()
	w.finish()
}

// answers makes a request on a new connection from the member's own host. A nil pair stands for plain HTTP.
func (m member) answers(t *testing.T, port int, p *keyPair) bool {
	t.Helper()
	transport, scheme := &http.Transport{DisableKeepAlives: true}, "http"
	if m.host != nil {
		transport.DialContext = m.host.Dial
	}
	if p != nil {
		transport.TLSClientConfig, scheme = keyPair{}.presenting(t, *p), "https"
		transport.TLSClientConfig.InsecureSkipVerify = true
	}
	answer, err := (&http.Client{Transport: transport, Timeout: 20 * time.Second}).Get(fmt.Sprintf("%s://%s:%d/version", scheme, m.ip, port))
	if err != nil {
		return false
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body) // the text tells
	return strings.Contains(string(text), "etcdserver")
}

// letsIn checks every member's client port.
func (ms members) letsIn(t *testing.T, what string, p *keyPair, want bool) {
	t.Helper()
	for _, m := range ms {
		equal(t, m.name+" lets in "+what, m.answers(t, m.clientPort, p), want)
	}
}

// holdsNone checks that no member's files have the text.
func (c *changingCluster) holdsNone(what string, secret []byte) {
	c.t.Helper()
	line := strings.Split(string(secret), "\n")[2]
	for _, m := range c.ms {
		must(c.t, filepath.WalkDir(c.pathOn(m, m.file("")), func(name string, entry os.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				err = unless(!strings.Contains(string(readFile(c.t, name)), line), "%s still has %s", name, what)
			}
			return err
		}))
	}
}

// kinds returns those of the cluster's steps in order, without the changes to files and of the leader.
func (r *result) kinds() []string {
	r.t.Helper()
	return r.kindsAmong("restart", "move_data", "rotate_ca", "revoke", "snapshot", "downgrade", "cancel_downgrade", "start", "add_learner", "remove_member")
}
