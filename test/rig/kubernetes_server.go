package rig

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// KubeNamespace exists in every Kube, and is the one that its kubeconfig names.
const KubeNamespace = "ops"

// Kube is a kube-apiserver on the loopback of this machine, or of a lab's operator. Its one user may do anything.
type Kube struct {
	Port                      int
	Token, CAFile, Kubeconfig string

	dial DialFunc
}

// KubeObject is as much of an object as tests check.
type KubeObject struct {
	Metadata KubeMetadata      `json:"metadata"`
	Data     map[string][]byte `json:"data,omitempty"`
}

// KubeMetadata is part of a KubeObject.
type KubeMetadata struct {
	Name            string            `json:"name"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %q}}, {name: stranger, user: {token: unknown}}]
contexts:
- {name: test, context: {cluster: test, user: test, namespace: %s}}
- {name: stranger, context: {cluster: test, user: stranger}}
`

// StartKube returns once the server is ready. The flags lead it to its etcd. The context "stranger" of its kubeconfig
// has a token that the server does not know.
func StartKube(t testing.TB, etcdFlags ...string) *Kube {
	t.Helper()
	return startKube(t, localCommand, nil, etcdFlags)
}

// StartKube runs the server on the operator's machine, from where it reaches the lab's hosts.
func (l *Lab) StartKube(t testing.TB, etcdFlags ...string) *Kube {
	t.Helper()
	return startKube(t, l.Command, l.Dial, etcdFlags)
}

// StartKube runs the server on the host, as a systemd unit.
func (h *Host) StartKube(t testing.TB, unit string, etcdFlags ...string) *Kube {
	t.Helper()
	const dir, program = "/srv/kube", "/usr/local/bin/kube-apiserver"
	k, flags := prepareKube(t, dir, func(name string, data []byte) { h.WriteFile(name, data, 0o600) })
	k.dial, k.CAFile = h.Dial, filepath.Join(h.Root, k.CAFile)
	h.Install(KubeAPIServer(t), program)
	text := "[Service]\nExecStart=" + program + " " + strings.Join(append(flags, etcdFlags...), " ") + "\n"
	h.WriteFile("/etc/systemd/system/"+unit+".service", []byte(text), 0o644)
	h.Sh("systemctl daemon-reload; systemctl start " + unit)
	Eventually(t, 2*time.Minute, "the API server to be ready", func() error { return k.Do(http.MethodGet, "/readyz", nil, nil) })
	k.createNamespace(t)
	return k
}

// prepareKube writes the server's files, and returns its flags but for etcd's.
func prepareKube(t testing.TB, dir string, write func(name string, data []byte)) (*Kube, []string) {
	t.Helper()
	in := func(name string) string { return filepath.Join(dir, name) }
	k := &Kube{Port: FreePorts(t, 1)[0], Token: randomID(), CAFile: in("apiserver.crt"), Kubeconfig: in("kubeconfig")}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	write(in("accounts.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
	write(in("tokens"), []byte(k.Token+",test,test\n"))
	write(k.Kubeconfig, fmt.Appendf(nil, kubeconfig, k.url(), k.Token, KubeNamespace))
	return k, []string{
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + strconv.Itoa(k.Port),
		"--cert-dir=" + dir, "--token-auth-file=" + in("tokens"), "--authorization-mode=AlwaysAllow",
		"--service-account-issuer=" + k.url(), "--service-account-key-file=" + in("accounts.key"),
		"--service-account-signing-key-file=" + in("accounts.key"),
		"--service-cluster-ip-range=10.0.0.0/24", "--endpoint-reconciler-type=none",
		"--enable-priority-and-fairness=false",
	}
}

func startKube(t testing.TB, command func(string, ...string) *exec.Cmd, dial DialFunc, etcdFlags []string) *Kube {
	t.Helper()
	dir := t.TempDir()
	k, flags := prepareKube(t, dir, func(name string, data []byte) { must(t, os.WriteFile(name, data, 0o600)) })
	k.dial = dial
	server, err := startDaemon(command(KubeAPIServer(t), append(flags, etcdFlags...)...), filepath.Join(dir, "log"))
	must(t, err)
	// The server has nothing to save, and would wait for an etcd that may have gone.
	t.Cleanup(server.kill)
	must(t, server.await(func() error { return k.Do(http.MethodGet, "/readyz", nil, nil) }))
	k.createNamespace(t)
	return k
}

func (k *Kube) createNamespace(t testing.TB) {
	t.Helper()
	must(t, k.Do(http.MethodPost, "/api/v1/namespaces", KubeObject{Metadata: KubeMetadata{Name: KubeNamespace}}, nil))
}

func (k *Kube) url() string { return fmt.Sprintf("https://127.0.0.1:%d", k.Port) }

// Do sends one request in JSON. body and into may be nil.
func (k *Kube) Do(method, path string, body, into any) error {
	ca, err := os.ReadFile(k.CAFile)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, k.url()+path, &sent)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+k.Token)
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{
		Timeout:   20 * time.Second,
		Transport: &http.Transport{DialContext: k.dial, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	case into == nil:
		return nil
	}
	return json.Unmarshal(answer, into)
}
