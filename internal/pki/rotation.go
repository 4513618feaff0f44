package pki

import (
	"crypto/x509"
	"slices"
	"strconv"
	"time"
)

// Bundle joins bundles of CAs, with each CA once.
func Bundle(bundles ...[]byte) (joined []byte) {
	for _, bundle := range bundles {
		for _, ca := range ParseChain(bundle) {
			if !slices.Contains(IDs(joined), idOf(ca)) {
				joined = append(joined, encode([]*x509.Certificate{ca})...)
			}
		}
	}
	return joined
}

// In reports whether a bundle has the CA.
func (a *Authority) In(bundle []byte) bool { return slices.Contains(IDs(bundle), a.ID()) }

// Signed reports whether the CA has signed the first certificate of a PEM text. It is false for nil.
func (a *Authority) Signed(cert []byte) bool {
	chain := ParseChain(cert)
	return a != nil && len(chain) > 0 && chain[0].CheckSignatureFrom(a.cert) == nil
}

// Like returns a request for a short-lived certificate that a member cannot tell from this one, but for its issuer.
func Like(cert []byte) Request {
	r := Request{SANs: NamesOf(cert), Validity: time.Hour}
	if chain := ParseChain(cert); len(chain) > 0 {
		r.CommonName = chain[0].Subject.CommonName
	}
	return r
}

// GenerationOf returns the Generation that a certificate was issued with.
func GenerationOf(cert []byte) int {
	chain := ParseChain(cert)
	if len(chain) == 0 {
		return 1
	}
	// The first generation has no number.
	generation, _ := strconv.Atoi(chain[0].Subject.SerialNumber)
	return max(1, generation)
}

// Credentials are what a cluster's clients are to have.
type Credentials struct {
	// CA signs, and Trusted is the bundle that verifies the members.
	CA      *Authority
	Trusted []byte
	// Next is set early in a rotation. A client that has a certificate from Next keeps to it.
	Next *Authority
	// Revoked are serial numbers.
	Revoked []string
}

// Signer returns the CA for the client that has a certificate, which may be empty.
func (c Credentials) Signer(cert []byte) *Authority {
	if c.Next.Signed(cert) {
		return c.Next
	}
	return c.CA
}

// Due is Authority.Due for a client.
func (c Credentials) Due(p Pair, r Request, now time.Time) string {
	if why := c.Signer(p.Cert).Due(p, r, now); why != "" || !slices.Contains(c.Revoked, SerialOf(p.Cert)) {
		return why
	}
	return "revoked"
}
