package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// IssuerIn returns the CA of a bundle that signed a certificate, without its key, or nil. Its Cert is the whole bundle,
// with that CA first.
func IssuerIn(bundle, cert []byte) *Authority {
	cas, leaf := ParseChain(bundle), leafOf(cert)
	at := slices.IndexFunc(cas, func(ca *x509.Certificate) bool { return leaf != nil && leaf.CheckSignatureFrom(ca) == nil })
	if at < 0 {
		return nil
	} else if at > 0 {
		bundle = encode(slices.Concat(cas[at:at+1], cas[:at], cas[at+1:])...)
	}
	ca, _ := ParseAuthority(Pair{Cert: bundle})
	return ca
}

// Name is the CA's common name, or else its whole subject.
func (a *Authority) Name() string { return nameOf(a.cert) }

// IsRSA reports whether the first certificate of a PEM text has an RSA key.
func IsRSA(cert []byte) bool {
	leaf := leafOf(cert)
	return leaf != nil && leaf.PublicKeyAlgorithm == x509.RSA
}

// EndsBefore reports whether the first certificate of a PEM text is no longer valid at a time.
func EndsBefore(cert []byte, at time.Time) bool {
	leaf := leafOf(cert)
	return leaf != nil && leaf.NotAfter.Before(at)
}

// Extend signs a certificate of this CA again, with new dates. Its key, subject and extensions stay, so the one file
// can be replaced under a running etcd.
func (a *Authority) Extend(cert []byte, validity time.Duration, now time.Time) ([]byte, error) {
	if a.signer == nil || !a.Signed(cert) {
		return nil, errors.New("its CA's private key was not found")
	}
	old := leafOf(cert)
	template := &x509.Certificate{
		RawSubject: old.RawSubject, ExtraExtensions: old.Extensions, NotBefore: now.Add(-Backdate), NotAfter: a.notAfter(now, validity),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, old.PublicKey, a.signer)
	return replaceLeaf(cert, encode(&x509.Certificate{Raw: der})), err
}

// replaceLeaf leaves the rest of a PEM file as it is, since that may hold the chain and the key.
func replaceLeaf(file, cert []byte) []byte {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	before, rest, _ := bytes.Cut(file, []byte(begin))
	_, after, _ := bytes.Cut(rest, []byte(end))
	return slices.Concat(before, bytes.TrimSpace(cert), after)
}
