package rig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcdform/etcdform/internal/pki"
)

// s3Version is that of versitygw in test/tools/versitygw.
const s3Version = "1.8.0"

// S3Bucket exists in every S3.
const S3Bucket = "backups"

// S3 is a real S3 server on the loopback of this machine, or of a lab's operator. It has TLS, and checks signatures.
type S3 struct {
	URL, CAFile          string
	AccessKey, SecretKey string
	// Dir has S3Bucket's objects as files.
	Dir string

	pair pki.Pair
	tls  *tls.Config
}

func s3Server() (string, error) {
	dir, err := cached("versitygw", s3Version, func(dir string) error {
		return goBuild("test/tools/versitygw", "github.com/versity/versitygw/cmd/versitygw", filepath.Join(dir, "versitygw"))
	})
	return filepath.Join(dir, "versitygw"), err
}

// StartS3 returns once the server answers. It keeps its data in dir.
func StartS3(t testing.TB, dir string) *S3 {
	t.Helper()
	return startS3(t, dir, localCommand, new(net.Dialer).DialContext)
}

// StartS3 runs the server on the operator's machine, out of the hosts' reach.
func (l *Lab) StartS3(t testing.TB) *S3 {
	t.Helper()
	return startS3(t, Disk(t, 0), l.Command, l.Dial)
}

func startS3(t testing.TB, data string, command func(string, ...string) *exec.Cmd, dial DialFunc) *S3 {
	t.Helper()
	program, err := s3Server()
	must(t, err)
	ca, err := pki.NewAuthority("S3 test CA", time.Now())
	must(t, err)
	dir, address := t.TempDir(), fmt.Sprint("127.0.0.1:", FreePorts(t, 1)[0])
	in := func(name string) string { return filepath.Join(dir, name) }
	s := &S3{
		URL: "https://" + address, CAFile: in("ca.crt"), AccessKey: "operator", SecretKey: "secret-" + randomID(), Dir: filepath.Join(data, S3Bucket),
		tls: &tls.Config{RootCAs: x509.NewCertPool()},
	}
	s.tls.RootCAs.AppendCertsFromPEM(ca.Cert)
	s.pair, err = ca.Issue(pki.Request{CommonName: "s3", SANs: []string{"127.0.0.1"}, Validity: 24 * time.Hour}, time.Now())
	must(t, errors.Join(err, os.WriteFile(s.CAFile, ca.Cert, 0o644), os.WriteFile(in("s3.crt"), s.pair.Cert, 0o644),
		os.WriteFile(in("s3.key"), s.pair.Key, 0o600), os.Mkdir(s.Dir, 0o755), os.Mkdir(in("meta"), 0o755)))
	// With a sidecar, the disk needs no extended attributes.
	cmd := command(program, "--port", address, "--access", s.AccessKey, "--secret", s.SecretKey, "--cert", in("s3.crt"), "--key", in("s3.key"),
		"--keep-alive", "--quiet", "posix", "--sidecar", in("meta"), data)
	cmd.Env = append(cmd.Env, "AWS_EC2_METADATA_DISABLED=true")
	server, err := startDaemon(cmd, in("log"))
	must(t, err)
	t.Cleanup(server.kill) // stop would wait for idle connections
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: dial, TLSClientConfig: s.tls, DisableKeepAlives: true}}
	must(t, server.await(func() error {
		answer, err := client.Get(s.URL)
		if err != nil {
			return err
		}
		return answer.Body.Close()
	}))
	return s
}

// Behind returns a server on this machine behind a proxy, which injects faults. handle passes a request on by calling server.
func (s *S3) Behind(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) *S3 {
	t.Helper()
	target, err := url.Parse(s.URL)
	must(t, err)
	cert, err := tls.X509KeyPair(s.pair.Cert, s.pair.Key)
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	server := httputil.NewSingleHostReverseProxy(target)
	server.Transport, server.ErrorLog = &http.Transport{TLSClientConfig: s.tls, DisableCompression: true}, quiet
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	proxy.TLS, proxy.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{cert}}, quiet
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	behind := *s
	behind.URL = proxy.URL
	return &behind
}
