package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// clientsOnly is a fault that etcd itself overlooks, since it trusts the issuing CA directly.
type clientsOnly struct{ error }

// Tolerable reports whether members work despite a fault, and only some clients reject the certificate: those that
// trust a CA further up, or that ask for stronger keys.
func Tolerable(err error) bool { return errors.As(err, new(clientsOnly)) }

func tolerable(err error) error {
	if err == nil {
		return nil
	}
	return clientsOnly{err}
}

var errNoCertificate = errors.New("it holds no certificate in PEM")

var usageNames = map[x509.ExtKeyUsage]string{x509.ExtKeyUsageServerAuth: "serverAuth", x509.ExtKeyUsageClientAuth: "clientAuth"}

// Check issues a certificate on trial, and verifies it as members and clients would. The error has the cause and the cure.
func (a *Authority) Check(r Request, now time.Time) error {
	// The type of the key decides nothing here, and an RSA key takes long to make.
	r.RSA = false
	pair, err := a.Issue(r, now)
	if err != nil {
		return err
	}
	leaf := leafOf(pair.Cert)
	path := append([]*x509.Certificate{leaf}, a.path...)
	if err := checkPath(path[:2], leaf.ExtKeyUsage, now); err != nil {
		return err
	}
	return tolerable(cmp.Or(checkPath(path, leaf.ExtKeyUsage, now), checkKeys(path)))
}

// checkPath verifies a leaf and its issuers for a client that trusts the last of them. Go's own errors often name
// neither the link nor the reason, so the common faults are checked first.
func checkPath(path []*x509.Certificate, usages []x509.ExtKeyUsage, now time.Time) error {
	for i := 1; i < len(path); i++ {
		if err := checkIssuer(path[i], path[:i], usages, now); err != nil {
			return err
		}
	}
	for _, usage := range usages {
		if err := verifyAt(path, encode(path[len(path)-1]), usage, now); err != nil {
			return fmt.Errorf("clients cannot verify it against the CA %q (%w): use a CA without that fault", nameOf(path[len(path)-1]), err)
		}
	}
	return nil
}

// checkIssuer takes the certificates below a CA, from the leaf upwards.
func checkIssuer(ca *x509.Certificate, below []*x509.Certificate, usages []x509.ExtKeyUsage, now time.Time) error {
	name, child := nameOf(ca), below[len(below)-1]
	switch {
	case now.After(ca.NotAfter):
		return fmt.Errorf("the CA %q expired on %s: replace it with its renewed certificate", name, ca.NotAfter.UTC().Format(time.DateOnly))
	case now.Before(ca.NotBefore):
		return fmt.Errorf("the CA %q is not valid before %s: correct this machine's clock, or wait until then", name, ca.NotBefore.UTC().Format(time.RFC3339))
	case !signed(ca, child):
		return fmt.Errorf("the CA %q in the file did not sign %q, although its name fits: replace it with the one that did", name, nameOf(child))
	case ca.Version >= 3 && !maySign(ca):
		return fmt.Errorf("%q has signed %q, but is not a CA: use a chain in which every issuer has CA:TRUE and keyCertSign", name, nameOf(child))
	case ca.BasicConstraintsValid && ca.MaxPathLen >= 0 && len(below)-1 > ca.MaxPathLen:
		return fmt.Errorf("the CA %q has a path length of %d, but the chain has %d below it: use a CA that is nearer to the root",
			name, ca.MaxPathLen, len(below)-1)
	}
	for _, usage := range usages {
		if !allows(ca, usage) {
			return fmt.Errorf("the extended key usage of the CA %q lacks %s: use a CA with serverAuth and clientAuth, or with no such limit",
				name, usageNames[usage])
		}
	}
	for _, san := range namesOf(below[0]) {
		if !permits(ca, san) {
			return fmt.Errorf("the name constraints of the CA %q do not permit %s: use only names that it permits in address and extra_sans, "+
				"or another CA", name, san)
		}
	}
	return nil
}

func allows(cert *x509.Certificate, usage x509.ExtKeyUsage) bool {
	unlimited := len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0
	return unlimited || slices.Contains(cert.ExtKeyUsage, usage) || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
}

// checkKeys finds keys that OpenSSL rejects by default, or that TLS 1.3 has no signature for.
func checkKeys(path []*x509.Certificate) error {
	for _, cert := range path {
		weak := ""
		switch key := cert.PublicKey.(type) {
		case *rsa.PublicKey:
			if key.N.BitLen() < 2048 {
				weak = fmt.Sprintf("RSA with %d bits", key.N.BitLen())
			}
		case *ecdsa.PublicKey:
			if key.Params().BitSize < 256 {
				weak = key.Params().Name
			}
		}
		if weak != "" {
			return fmt.Errorf("%q has a weak key (%s), which many clients reject: use RSA with at least 2048 bits, or P-256", nameOf(cert), weak)
		}
	}
	return nil
}

// parsePair tells a key that belongs further down the file from one that does not belong at all.
func parsePair(p Pair) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair(p.Cert, p.Key)
	if err == nil {
		return pair, nil
	}
	for _, cert := range ParseChain(p.Cert) {
		if _, err := tls.X509KeyPair(encode(cert), p.Key); err == nil {
			return pair, fmt.Errorf("the key belongs to %q, which is not the first certificate in the file: put that one first, and its issuers after it",
				nameOf(cert))
		}
	}
	return pair, fmt.Errorf("the key does not go with the certificate, or is encrypted: %w", err)
}

// A Use is what a ready-made certificate is for.
type Use struct {
	// Address is the one that the certificate serves, and empty if it serves none.
	Address string
	// Connects is true when a member presents the certificate to its peers as their client.
	Connects bool
}

func (u Use) usages() (usages []x509.ExtKeyUsage) {
	if u.Address != "" {
		usages = append(usages, x509.ExtKeyUsageServerAuth)
	}
	if u.Connects {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	return usages
}

// CheckMember reports what would keep a ready-made certificate from its use. trusted are the CAs that the certificate
// is verified against, and empty if those are unknown. Then the chain in the file is checked as far as it goes.
func CheckMember(p Pair, trusted []byte, use Use, now time.Time) error {
	if _, err := parsePair(p); err != nil {
		return err
	}
	chain := ParseChain(p.Cert)
	leaf := chain[0]
	if now.After(leaf.NotAfter) || now.Before(leaf.NotBefore) {
		return fmt.Errorf("it is valid only from %s to %s", leaf.NotBefore.Format(time.DateTime), leaf.NotAfter.Format(time.DateTime))
	}
	if err := leaf.VerifyHostname(use.Address); err != nil && use.Address != "" {
		return fmt.Errorf("it does not name the member's address: %w", err)
	}
	for _, usage := range use.usages() {
		if !allows(leaf, usage) {
			return fmt.Errorf("it lacks the usage %s", usageNames[usage])
		}
	}
	if len(trusted) > 0 {
		return cmp.Or(CheckTrust(p.Cert, trusted, use, now), tolerable(checkKeys(chain)))
	}
	return tolerable(cmp.Or(checkPath(pathFrom(chain), use.usages(), now), checkKeys(chain)))
}

// CheckTrust reports why a member that trusts a bundle would reject a certificate.
func CheckTrust(cert, trusted []byte, use Use, now time.Time) error {
	chain := ParseChain(cert)
	if len(chain) == 0 {
		return errNoCertificate
	}
	for _, usage := range use.usages() {
		if err := verifyAt(chain, trusted, usage, now); err != nil {
			return cmp.Or(checkPath(pathFrom(slices.Concat(chain, ParseChain(trusted))), use.usages(), now),
				fmt.Errorf("the trusted CA did not sign it (%w): add any intermediate CAs to the certificate's file, or trust its issuer", err))
		}
	}
	return nil
}

// Verify checks a chain against a bundle of CAs, whatever names it has.
func Verify(chain []*x509.Certificate, trusted []byte, usage x509.ExtKeyUsage) error {
	return verifyAt(chain, trusted, usage, time.Now())
}

func verifyAt(chain []*x509.Certificate, trusted []byte, usage x509.ExtKeyUsage, now time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now}
	options.Roots.AppendCertsFromPEM(trusted)
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}
