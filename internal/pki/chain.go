package pki

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"net"
	"slices"
	"strings"
)

const certificateBlock = "CERTIFICATE"

// leafOf returns the first certificate of a PEM text, or nil.
func leafOf(text []byte) *x509.Certificate {
	if chain := ParseChain(text); len(chain) > 0 {
		return chain[0]
	}
	return nil
}

func encode(certs ...*x509.Certificate) (text []byte) {
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert.Raw})...)
	}
	return text
}

func nameOf(cert *x509.Certificate) string {
	return cmp.Or(cert.Subject.CommonName, cert.Subject.String())
}

func isRoot(cert *x509.Certificate) bool { return bytes.Equal(cert.RawSubject, cert.RawIssuer) }

func maySign(cert *x509.Certificate) bool {
	return cert.IsCA && (cert.KeyUsage == 0 || cert.KeyUsage&x509.KeyUsageCertSign != 0)
}

func signed(issuer, cert *x509.Certificate) bool {
	return issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// pathFrom leads from the first certificate of a bundle towards its root, whatever the order of the others. It follows
// names, so that a link that is wrong is found and can be reported.
func pathFrom(bundle []*x509.Certificate) []*x509.Certificate {
	path := []*x509.Certificate{bundle[0]}
	for last := bundle[0]; !isRoot(last); last = path[len(path)-1] {
		var best *x509.Certificate
		for _, other := range bundle {
			switch {
			case !bytes.Equal(other.RawSubject, last.RawIssuer) || slices.ContainsFunc(path, other.Equal):
			case best == nil, signed(other, last) && (!signed(best, last) || other.NotAfter.After(best.NotAfter)):
				best = other
			}
		}
		if best == nil {
			break
		}
		path = append(path, best)
	}
	return path
}

// intermediates are sent with each certificate. A client has the root already.
func (a *Authority) intermediates() []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(a.path), isRoot)
}

// Trusted returns the bundle that members check their callers against. etcd accepts all that any CA in that bundle
// has signed, so the CAs above this one are left out, but for the root if keepRoot is true. The CAs in current, which
// the members trust already, stay: a change of the bundle restarts the members.
func (a *Authority) Trusted(current []byte, keepRoot bool) []byte {
	all, known := ParseChain(a.Cert), IDs(current)
	kept := slices.DeleteFunc(slices.Clone(all), func(ca *x509.Certificate) bool {
		above := slices.ContainsFunc(a.path[1:], func(link *x509.Certificate) bool { return idOf(link) == idOf(ca) })
		return above && !slices.Contains(known, idOf(ca)) && (!keepRoot || !isRoot(ca))
	})
	switch {
	case len(kept) == len(all):
		return a.Cert
	case slices.EqualFunc(kept, ParseChain(current), (*x509.Certificate).Equal):
		return current
	}
	return encode(kept...)
}

// Above returns the name of the highest CA above this one that a bundle has, or "".
func (a *Authority) Above(bundle []byte) string {
	for _, ca := range slices.Backward(a.path[1:]) {
		if slices.Contains(IDs(bundle), idOf(ca)) {
			return nameOf(ca)
		}
	}
	return ""
}

// Gap returns the name of an issuer that the bundle lacks, although it has further CAs. It is "" otherwise.
func (a *Authority) Gap() string {
	top := a.path[len(a.path)-1]
	if isRoot(top) || len(ParseChain(a.Cert)) == len(a.path) {
		return ""
	}
	return cmp.Or(top.Issuer.CommonName, top.Issuer.String())
}

// Permits reports whether the name constraints of the CA and of those above it allow a DNS name or an IP address.
func (a *Authority) Permits(name string) bool {
	return !slices.ContainsFunc(a.path, func(ca *x509.Certificate) bool { return !permits(ca, name) })
}

func permits(ca *x509.Certificate, name string) bool {
	if ip := net.ParseIP(name); ip != nil {
		return within(ca.PermittedIPRanges, ca.ExcludedIPRanges, func(r *net.IPNet) bool { return r.Contains(ip) })
	}
	return within(ca.PermittedDNSDomains, ca.ExcludedDNSDomains, func(domain string) bool {
		name, domain := strings.ToLower(name), strings.ToLower(domain)
		return domain == "" || name == domain || strings.HasSuffix(name, "."+strings.TrimPrefix(domain, "."))
	})
}

func within[T any](permitted, excluded []T, covers func(T) bool) bool {
	return !slices.ContainsFunc(excluded, covers) && (len(permitted) == 0 || slices.ContainsFunc(permitted, covers))
}
