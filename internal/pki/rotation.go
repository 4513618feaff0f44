package pki

import (
	"slices"
	"strconv"
	"time"
)

// Bundle joins bundles of CAs, with each CA once.
func Bundle(bundles ...[]byte) (joined []byte) {
	for _, bundle := range bundles {
		for _, ca := range ParseChain(bundle) {
			if !slices.Contains(IDs(joined), idOf(ca)) {
				joined = append(joined, encode(ca)...)
			}
		}
	}
	return joined
}

// In reports whether a bundle has the CA.
func (a *Authority) In(bundle []byte) bool { return slices.Contains(IDs(bundle), a.ID()) }

// Signed reports whether the CA has signed the first certificate of a PEM text. It is false for nil.
func (a *Authority) Signed(cert []byte) bool {
	leaf := leafOf(cert)
	return a != nil && leaf != nil && leaf.CheckSignatureFrom(a.cert) == nil
}

// Like returns a request for a short-lived certificate that a member cannot tell from this one, but for its issuer.
func Like(cert []byte) Request {
	r := Request{SANs: NamesOf(cert), Validity: time.Hour}
	if leaf := leafOf(cert); leaf != nil {
		r.CommonName = leaf.Subject.CommonName
	}
	return r
}

// GenerationOf returns the Generation that a certificate was issued with.
func GenerationOf(cert []byte) int {
	leaf := leafOf(cert)
	if leaf == nil {
		return 1
	}
	// The first generation has no number.
	generation, _ := strconv.Atoi(leaf.Subject.SerialNumber)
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
	why := c.Signer(p.Cert).Due(p, r, now)
	if why == "" && slices.Contains(c.Revoked, SerialOf(p.Cert)) {
		return "revoked"
	}
	return why
}
