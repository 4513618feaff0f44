package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Request describes a certificate. With SANs it is a member's, and has both
// usages, since a member also connects to its peers and itself. Without, a client's.
type Request struct {
	CommonName            string
	SANs                  []string
	Validity, RenewBefore time.Duration
}

// Issue signs a certificate with a new key. It never outlasts the CA.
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
	for _, name := range canonical(r.SANs) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(template, a.cert, a.signer)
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
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	// A new certificate would end with the CA too.
	capped := leaf.NotAfter.Equal(a.Expiry())
	switch {
	case leaf.CheckSignatureFrom(a.cert) != nil:
		return "signed by another CA"
	case now.After(leaf.NotAfter):
		return "expired"
	case leaf.Subject.CommonName != r.CommonName || !slices.Equal(canonical(names), canonical(r.SANs)):
		return "its names changed"
	case !capped && now.Add(r.RenewBefore).After(leaf.NotAfter):
		return "expires " + leaf.NotAfter.UTC().Format(time.DateOnly)
	case !capped && (leaf.NotAfter.Sub(leaf.NotBefore)-Backdate-r.Validity).Abs() > time.Second:
		return "its validity changed"
	}
	return ""
}

// CheckMember reports what would keep a ready-made certificate from serving a
// member at the given address. trusted may be empty. asClient is true when the
// member also presents it as a client.
func CheckMember(p Pair, trusted []byte, address string, asClient bool, now time.Time) error {
	if _, err := tls.X509KeyPair(p.Cert, p.Key); err != nil {
		return fmt.Errorf("it does not go with its key: %w", err)
	}
	chain := ParseChain(p.Cert)
	leaf := chain[0]
	if now.After(leaf.NotAfter) || now.Before(leaf.NotBefore) {
		return fmt.Errorf("it is valid only from %s to %s", leaf.NotBefore.Format(time.DateTime), leaf.NotAfter.Format(time.DateTime))
	}
	if err := leaf.VerifyHostname(address); err != nil {
		return fmt.Errorf("it does not name the member's address: %w", err)
	}
	allows := func(usage x509.ExtKeyUsage) bool {
		return len(leaf.ExtKeyUsage) == 0 || slices.Contains(leaf.ExtKeyUsage, usage) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	}
	switch {
	case !allows(x509.ExtKeyUsageServerAuth):
		return errors.New("it lacks the usage serverAuth")
	case asClient && !allows(x509.ExtKeyUsageClientAuth):
		return errors.New("it lacks the usage clientAuth, which a member needs to connect to its peers")
	case len(trusted) == 0:
		return nil
	}
	if err := Verify(chain, trusted, x509.ExtKeyUsageServerAuth); err != nil {
		return fmt.Errorf("the trusted CA did not sign it: %w", err)
	}
	return nil
}

// Verify checks a chain against a bundle of CAs, whatever names it has.
func Verify(chain []*x509.Certificate, trusted []byte, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	options.Roots.AppendCertsFromPEM(trusted)
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}
