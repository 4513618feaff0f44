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
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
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
	// path leads from cert through its issuers towards the root, as far as the bundle goes.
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
		a.Cert = encode(chain...)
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

// notAfter is the end of a certificate that the CA signs now. A certificate never outlasts its CA.
func (a *Authority) notAfter(now time.Time, validity time.Duration) time.Time {
	if end := now.Add(validity); end.Before(a.Expiry()) {
		return end
	}
	return a.Expiry()
}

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

// IDs returns the IDs of the CAs in a bundle.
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
