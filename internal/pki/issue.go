package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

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
	// Generation tells a client's certificate from the earlier certificates that it revokes. Zero counts as 1.
	Generation int
	// Serial is in hexadecimal, and empty for a random one.
	Serial string
}

func (r Request) names() []string { return canonical(slices.Concat(r.SANs, r.Sources)) }

// sourceMark starts each organizational unit that names one of Request.Sources.
const sourceMark = "from "

// SourcesOf returns the Sources that a certificate was issued with.
func SourcesOf(cert []byte) (sources []string) {
	if leaf := leafOf(cert); leaf != nil {
		for _, unit := range leaf.Subject.OrganizationalUnit {
			if source, ok := strings.CutPrefix(unit, sourceMark); ok {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

// NamesOf returns the DNS names and IP addresses in the first certificate of a PEM text.
func NamesOf(cert []byte) []string {
	if leaf := leafOf(cert); leaf != nil {
		return namesOf(leaf)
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

// Issue signs a certificate with a new key, and appends the intermediate CAs.
func (a *Authority) Issue(r Request, now time.Time) (Pair, error) {
	switch {
	case a.signer == nil:
		return Pair{}, errors.New("the CA's key is missing")
	case now.After(a.Expiry()):
		return Pair{}, fmt.Errorf("the CA expired on %s", a.Expiry().Format(time.DateOnly))
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: r.CommonName},
		NotBefore: now.Add(-Backdate), NotAfter: a.notAfter(now, r.Validity),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true,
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
	pair.Cert = append(pair.Cert, encode(a.intermediates()...)...)
	return pair, err
}

func canonical(names []string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			out[i] = ip.String()
		} else {
			out[i] = strings.ToLower(name)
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
