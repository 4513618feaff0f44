package test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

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

func caTemplate(name string, edits ...func(*x509.Certificate)) *x509.Certificate {
	template := leaf(name)
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage, template.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
	for _, edit := range edits {
		edit(template)
	}
	return template
}

func newAuthority(t *testing.T, name string, notAfter time.Time) keyPair {
	t.Helper()
	template := caTemplate(name)
	template.NotAfter = notAfter
	return keyPair{}.issue(t, template)
}

// selfSigned returns one certificate that serves as the CA, the server's and the client's.
func selfSigned(t *testing.T) keyPair {
	t.Helper()
	template := leaf("test", "127.0.0.1")
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage |= x509.KeyUsageCertSign
	return keyPair{}.issue(t, template)
}

// readPair reads NAME.crt and NAME.key on this machine.
func readPair(t *testing.T, name string) keyPair {
	t.Helper()
	return keyPair{readFile(t, name+".crt"), readFile(t, name+".key")}
}

// pairOn is readPair on a host.
func pairOn(h *rig.Host, name string) keyPair {
	return keyPair{h.ReadFile(name + ".crt"), h.ReadFile(name + ".key")}
}

// writePair puts NAME.crt and NAME.key beside the configuration.
func (o *operator) writePair(name string, p keyPair) {
	o.write(name+".crt", string(p.cert))
	o.write(name+".key", string(p.key))
}
