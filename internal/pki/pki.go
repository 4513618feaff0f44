// Package pki issues and checks the certificates of a cluster and its clients.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	authorityLife = 20 * 365 * 24 * time.Hour
	// Backdate is how far behind the operator's a host's clock may be.
	Backdate = time.Hour
)

// Pair is a certificate, with its chain, and its private key, in PEM.
type Pair struct{ Cert, Key []byte }

// Authority is a CA. Its Key is nil where only the certificate is known.
type Authority struct {
	Pair
	cert   *x509.Certificate
	signer crypto.Signer
	// path is cert, its issuer, that one's issuer and so on, as far as the bundle has them.
	path []*x509.Certificate
}

// NewAuthority makes a CA that can sign only leaves.
func NewAuthority(name string, now time.Time) (*Authority, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	pair, err := sign(template, nil, nil, false)
	if err != nil {
		return nil, err
	}
	return ParseAuthority(pair)
}

// sign gives the template a new key. Without a parent it signs itself.
func sign(template, parent *x509.Certificate, signer crypto.Signer, withRSA bool) (Pair, error) {
	var key crypto.Signer
	var err error
	if withRSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	} else {
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	if err != nil {
		return Pair{}, err
	}
	if parent == nil {
		parent, signer = template, key
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}),
	}, err
}

// ParseAuthority reads a CA, or a bundle that starts with it.
func ParseAuthority(p Pair) (*Authority, error) {
	chain := ParseChain(p.Cert)
	if len(chain) == 0 {
		return nil, errNoCertificate
	}
	a := &Authority{Pair: p, cert: chain[0], path: pathFrom(chain)}
	if bytes.Count(p.Cert, []byte("-----BEGIN ")) > len(chain) {
		// The other block may be the CA's private key, and Cert is copied to hosts for all to read.
		a.Cert = encode(chain)
	}
	if !maySign(a.cert) {
		return nil, fmt.Errorf("%q is not a CA that may sign certificates", nameOf(a.cert))
	}
	if p.Key == nil {
		return a, nil
	}
	pair, err := parsePair(p)
	if err != nil {
		return nil, err
	}
	var ok bool
	if a.signer, ok = pair.PrivateKey.(crypto.Signer); !ok {
		return nil, errors.New("the key cannot sign")
	}
	return a, nil
}

// ParseChain returns the certificates in a PEM text.
func ParseChain(text []byte) (chain []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			chain = append(chain, cert)
		}
	}
	return chain
}

// Expiry is when the CA, and so all that it has signed, stops being valid.
func (a *Authority) Expiry() time.Time { return a.cert.NotAfter }

// ID is the same for a CA and its own renewal, which verify what the other signed. It is empty for nil.
func (a *Authority) ID() string {
	if a == nil {
		return ""
	}
	return idOf(a.cert)
}

func idOf(ca *x509.Certificate) string {
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat(ca.RawSubject, ca.RawSubjectPublicKeyInfo)))
}

// IDs returns those of the CAs in a bundle.
func IDs(bundle []byte) (ids []string) {
	for _, ca := range ParseChain(bundle) {
		ids = append(ids, idOf(ca))
	}
	return ids
}

// Issuers returns the IDs of the CAs in a bundle that have signed some certificate of a chain, or are one.
func Issuers(chain, bundle []byte) (ids []string) {
	certs, seen := ParseChain(chain), map[string]bool{}
	for _, ca := range ParseChain(bundle) {
		signed := func(c *x509.Certificate) bool { return c.Equal(ca) || c.CheckSignatureFrom(ca) == nil }
		if id := idOf(ca); !seen[id] && slices.ContainsFunc(certs, signed) {
			ids = append(ids, id)
		}
		seen[idOf(ca)] = true
	}
	return ids
}

// Request describes a certificate. With SANs it is a member's, and has both
// usages, since a member also connects to its peers and itself. Without, a client's.
type Request struct {
	CommonName            string
	SANs                  []string
	Validity, RenewBefore time.Duration
	// Sources are further IP addresses, from which a member connects to its peers. Only its host can tell them, so
	// the certificate marks them for SourcesOf.
	Sources []string
	// RSA asks for an RSA key in place of a P-256 one, for cipher suites and clients that allow no other.
	RSA bool
	// Generation tells a client's certificate from those that it revokes. Zero is the first, like one.
	Generation int
	// Serial is in hexadecimal, and empty for a random one.
	Serial string
}

func (r Request) names() []string { return canonical(slices.Concat(r.SANs, r.Sources)) }

// sourceMark starts each organizational unit that names one of Request.Sources.
const sourceMark = "from "

// SourcesOf returns the Sources that a certificate was issued with.
func SourcesOf(cert []byte) (sources []string) {
	if chain := ParseChain(cert); len(chain) > 0 {
		for _, unit := range chain[0].Subject.OrganizationalUnit {
			if source, ok := strings.CutPrefix(unit, sourceMark); ok {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

// NamesOf returns the DNS names and IP addresses in the first certificate of a PEM text.
func NamesOf(cert []byte) []string {
	if chain := ParseChain(cert); len(chain) > 0 {
		return namesOf(chain[0])
	}
	return nil
}

func namesOf(cert *x509.Certificate) []string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	return canonical(names)
}

// Issue signs a certificate with a new key, and appends the intermediate CAs. It never outlasts the CA.
func (a *Authority) Issue(r Request, now time.Time) (Pair, error) {
	switch {
	case a.signer == nil:
		return Pair{}, errors.New("the CA's key is missing")
	case now.After(a.Expiry()):
		return Pair{}, fmt.Errorf("the CA expired on %s", a.Expiry().Format(time.DateOnly))
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: r.CommonName},
		NotBefore: now.Add(-Backdate), NotAfter: now.Add(r.Validity),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true,
	}
	if template.NotAfter.After(a.Expiry()) {
		template.NotAfter = a.Expiry()
	}
	if len(r.SANs) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if r.Generation > 1 {
		template.Subject.SerialNumber = strconv.Itoa(r.Generation)
	}
	if r.Serial != "" {
		var err error
		if template.SerialNumber, err = parseSerial(r.Serial); err != nil {
			return Pair{}, err
		}
	}
	if r.CommonName == "" {
		// X.509 allows an empty subject only beside a SAN.
		template.Subject.Organization = []string{"etcdform"}
	}
	for _, source := range canonical(r.Sources) {
		template.Subject.OrganizationalUnit = append(template.Subject.OrganizationalUnit, sourceMark+source)
	}
	for _, name := range r.names() {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	pair, err := sign(template, a.cert, a.signer, r.RSA)
	pair.Cert = append(pair.Cert, encode(a.intermediates())...)
	return pair, err
}

func canonical(names []string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		if out[i] = strings.ToLower(name); net.ParseIP(name) != nil {
			out[i] = net.ParseIP(name).String()
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// Due says why a certificate must be issued again, or returns "".
func (a *Authority) Due(p Pair, r Request, now time.Time) string {
	if len(p.Cert) == 0 {
		return "missing"
	}
	pair, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return "damaged"
	}
	leaf := pair.Leaf
	// A new certificate would end with the CA too.
	capped := leaf.NotAfter.Equal(a.Expiry())
	switch {
	case leaf.CheckSignatureFrom(a.cert) != nil:
		return "signed by another CA"
	case now.After(leaf.NotAfter):
		return "expired"
	case GenerationOf(p.Cert) != max(1, r.Generation):
		return "another generation, with a new key"
	case leaf.Subject.CommonName != r.CommonName || !slices.Equal(namesOf(leaf), r.names()):
		return "its names changed"
	case !capped && now.Add(r.RenewBefore).After(leaf.NotAfter):
		return "expires " + leaf.NotAfter.UTC().Format(time.DateOnly)
	case !capped && (leaf.NotAfter.Sub(leaf.NotBefore)-Backdate-r.Validity).Abs() > time.Second:
		return "its validity changed"
	case a.signer != nil && !slices.EqualFunc(ParseChain(p.Cert)[1:], a.intermediates(), (*x509.Certificate).Equal) && a.Check(r, now) == nil:
		// A chain that clients would reject is no reason to replace a certificate that works.
		return "its chain changed"
	}
	return ""
}
