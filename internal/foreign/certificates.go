package foreign

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
)

// knownCAs are where kubeadm, kubespray, etcdadm and autobase keep the CA's certificate.
var knownCAs = []string{
	"/etc/kubernetes/pki/etcd/ca.crt", "/etc/kubernetes/ssl/etcd/ca.crt", "/etc/ssl/etcd/ssl/ca.pem", "/etc/etcd/pki/ca.crt", "/etc/etcd/tls/ca.crt",
}

// keysBeside are the usual names for the key of a certificate.
func keysBeside(cert string) []string {
	stem := strings.TrimSuffix(cert, path.Ext(cert))
	return []string{stem + ".key", stem + "-key.pem", stem + ".key.pem", stem + "_key.pem", path.Join(path.Dir(cert), "private", path.Base(stem)+".key")}
}

// readAll gives nil for a file that cannot be read. Most of the files that are asked for do not exist.
func readAll(ctx context.Context, h host.Host, files []string) [][]byte {
	contents, _ := parallel.TryMap(files, func(file string) ([]byte, error) { return h.ReadFile(ctx, file) })
	return contents
}

// A Key is a CA's private key on a host.
type Key struct {
	// Authority can sign.
	Authority  *pki.Authority
	Host, File string
}

// FindKey looks for the private key of a CA on each host: beside the files that members trust, and where other tools
// keep it. The result is zero if no host that answers has it.
func FindKey(ctx context.Context, hosts []host.Host, ca *pki.Authority, trusted ...string) Key {
	var files []string
	for _, cert := range slices.Concat(trusted, knownCAs) {
		for _, file := range keysBeside(cert) {
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	for i, contents := range parallel.Map(hosts, func(h host.Host) [][]byte { return readAll(ctx, h, files) }) {
		for j, key := range contents {
			if len(key) == 0 {
				continue
			}
			if whole, err := pki.ParseAuthority(pki.Pair{Cert: ca.Cert, Key: key}); err == nil {
				return Key{whole, hosts[i].Name(), files[j]}
			}
		}
	}
	return Key{}
}

// A Client is a certificate on a member's host that the member accepts.
type Client struct {
	CertFile, KeyFile, CommonName string
	Pair                          pki.Pair
}

var clientName = regexp.MustCompile(`(?i)(admin|client|root|etcdctl).*\.(crt|pem)$`)

// Clients finds the certificates with which the member's own host can connect to it.
func (e *Etcd) Clients(ctx context.Context, h host.Host, trusted []byte) (clients []Client) {
	var candidates []Client
	if e.ClientCert != "" && e.ClientKey != "" {
		candidates = append(candidates, Client{CertFile: e.ClientCert, KeyFile: e.ClientKey})
	}
	for _, dir := range slices.Compact([]string{path.Dir(e.Settings.Text("cert_file")), path.Dir(e.Settings.Text("trusted_ca_file"))}) {
		// A directory that cannot be listed has none.
		names, _ := h.ReadDir(ctx, absolute("/", dir))
		for _, name := range slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !clientName.MatchString(name) }) {
			for _, key := range keysBeside(path.Join(dir, name)) {
				if slices.Contains(names, path.Base(key)) && path.Dir(key) == dir {
					candidates = append(candidates, Client{CertFile: path.Join(dir, name), KeyFile: key})
				}
			}
		}
	}
	return slices.DeleteFunc(parallel.Map(candidates, func(c Client) Client {
		files := readAll(ctx, h, []string{c.CertFile, c.KeyFile})
		pair, err := tls.X509KeyPair(files[0], files[1])
		if err != nil || pki.Verify(pki.ParseChain(files[0]), trusted, x509.ExtKeyUsageClientAuth) != nil {
			return Client{}
		}
		c.CommonName, c.Pair = pair.Leaf.Subject.CommonName, pki.Pair{Cert: files[0], Key: files[1]}
		return c
	}), func(c Client) bool { return c.CertFile == "" })
}
