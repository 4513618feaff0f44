//go:build linux

package flags

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

// A server is a real etcd on loopback, which can be started again on the same
// data with other settings.
type server struct {
	t       *testing.T
	version string
	asFile  bool
	binary  string
	dir     string

	clientURL, peerURL, metricsURL, spareURL string

	ca tls.Certificate
}

// eachServer runs a test for every real etcd, once with flags and once with a file.
func eachServer(t *testing.T, test func(*testing.T, *server)) {
	if testing.Short() {
		t.Skip("starts real etcd servers")
	}
	for _, v := range []string{rig.V34, rig.V35, rig.V36, rig.V37} {
		for _, form := range []string{"flags", "file"} {
			t.Run(v+"/"+form, func(t *testing.T) {
				t.Parallel()
				ports := rig.FreePorts(t, 4)
				s := &server{
					t: t, version: v, asFile: form == "file", binary: filepath.Join(rig.Etcd(t, v), "etcd"), dir: t.TempDir(),
					clientURL:  fmt.Sprintf("https://127.0.0.1:%d", ports[0]),
					peerURL:    fmt.Sprintf("https://127.0.0.1:%d", ports[1]),
					metricsURL: fmt.Sprintf("http://127.0.0.1:%d", ports[2]),
					spareURL:   fmt.Sprintf("https://127.0.0.1:%d", ports[3]),
				}
				s.ca = s.issue("ca")
				test(t, s)
			})
		}
	}
}

func must[T comparable](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) write(name string, content []byte) string {
	if err := os.WriteFile(s.path(name), content, 0o600); err != nil {
		s.t.Fatal(err)
	}
	return s.path(name)
}

func (s *server) writePEM(name, blockType string, der []byte, err error) {
	if err != nil {
		s.t.Fatal(err)
	}
	s.write(name, pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
}

// issue writes NAME.crt and NAME.key. The first certificate is the CA of the rest.
func (s *server) issue(name string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	issuer := s.ca
	if issuer.Leaf == nil {
		cert.IsCA, cert.BasicConstraintsValid, cert.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
		issuer = tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, issuer.Leaf, key.Public(), issuer.PrivateKey)
	s.writePEM(name+".crt", "CERTIFICATE", der, err)
	der, err = x509.MarshalECPrivateKey(key)
	s.writePEM(name+".key", "EC PRIVATE KEY", der, err)
	pair, err := tls.LoadX509KeyPair(s.path(name+".crt"), s.path(name+".key"))
	if err != nil {
		s.t.Fatal(err)
	}
	return pair
}

func (s *server) emptyCRL() string {
	list := &x509.RevocationList{Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour)}
	der, err := x509.CreateRevocationList(rand.Reader, list, s.ca.Leaf, s.ca.PrivateKey.(*ecdsa.PrivateKey))
	if err != nil {
		s.t.Fatal(err)
	}
	return s.write("crl", der)
}

// base is a member with mutual TLS on both ports, which every start builds on.
func (s *server) base() Settings {
	s.issue("server")
	s.issue("peer")
	return settings(s.t, fmt.Sprintf(`
		data_dir = "%[1]s/data"; wal_dir = "%[1]s/wal"; heartbeat_interval = "20ms"; election_timeout = 200
		listen_client_urls = %[2]q; advertise_client_urls = %[2]q
		listen_peer_urls = %[3]q; initial_advertise_peer_urls = %[3]q; listen_metrics_urls = %[4]q
		cert_file = "%[1]s/server.crt"; key_file = "%[1]s/server.key"
		trusted_ca_file = "%[1]s/ca.crt"; client_cert_auth = true
		peer_cert_file = "%[1]s/peer.crt"; peer_key_file = "%[1]s/peer.key"
		peer_trusted_ca_file = "%[1]s/ca.crt"; peer_client_cert_auth = true
	`, s.dir, s.clientURL, s.peerURL, s.metricsURL)).With("name", "etcd0")
}

// start returns once the member has answered a read through its quorum.
func (s *server) start(with Settings) (rendering Rendering, stop func()) {
	t := s.t
	t.Helper()
	rendering, diags := with.Render(version(s.version), s.asFile)
	if diags = append(diags, with.Check(s.asFile)...); diags.HasErrors() {
		t.Fatal(describe(diags))
	}
	args := rendering.Args
	if s.asFile {
		args = []string{"--config-file=" + s.write("etcd.yaml", rendering.File)}
	}
	output := must(os.Create(s.path("output")))
	defer output.Close()
	cmd := exec.Command(s.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, output, output
	cmd.Env = append([]string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}, rendering.SecretEnv...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited, markExited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait() // It only ever ends by failing or by being killed.
		markExited()
	}()
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		<-exited.Done()
		if t.Failed() {
			printed, _ := os.ReadFile(s.path("output"))
			t.Logf("etcd %q\n%s\n%s", args, rendering.File, printed[max(0, len(printed)-3000):])
		}
	})
	t.Cleanup(stop)
	rig.Eventually(t, time.Minute, "etcd to serve", func() error {
		if exited.Err() != nil {
			t.Fatal("etcd exited")
		}
		_, _, err := s.get(s.metricsURL + "/health")
		return err
	})
	return rendering, stop
}

func (s *server) tlsConfig(certs ...tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(s.ca.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: certs}
}

// get returns the body of a successful response, and the server's common name.
func (s *server) get(url string, certs ...tls.Certificate) (body, commonName string, err error) {
	client := http.Client{Timeout: 10 * time.Second,
		Transport: &http.Transport{TLSClientConfig: s.tlsConfig(certs...), DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", "", fmt.Errorf("%s: %s", url, response.Status)
	}
	if response.TLS != nil {
		commonName = response.TLS.PeerCertificates[0].Subject.CommonName
	}
	content, err := io.ReadAll(response.Body)
	return string(content), commonName, err
}
