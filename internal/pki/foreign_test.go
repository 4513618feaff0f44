package pki

import (
	"bytes"
	"crypto/tls"
	"slices"
	"testing"
	"time"
)

func TestIssuerIn(t *testing.T) {
	now := time.Now()
	ca, other := must(NewAuthority("ca", now)), must(NewAuthority("ca", now))
	leaf := must(ca.Issue(Request{CommonName: "a", Validity: day}, now)).Cert
	if found := IssuerIn(slices.Concat(other.Cert, ca.Cert), leaf); found.ID() != ca.ID() || len(IDs(found.Cert)) != 2 {
		t.Errorf("got %s", found.ID())
	}
	if IssuerIn(other.Cert, leaf) != nil || IssuerIn(ca.Cert, nil) != nil {
		t.Error("a CA that did not sign it was found")
	}
}

func TestExtendChangesOnlyTheDates(t *testing.T) {
	now := time.Now()
	ca := must(NewAuthority("ca", now.Add(-10*day)))
	old := must(ca.Issue(Request{CommonName: "a", SANs: []string{"10.0.0.1", "a.example"}, Validity: day}, now.Add(-5*day)))
	file := slices.Concat(old.Key, old.Cert, ca.Cert)
	renewed := must(ca.Extend(file, 30*day, now))

	before, after := ParseChain(old.Cert)[0], must(tls.X509KeyPair(renewed, renewed)).Leaf
	if !EndsBefore(file, now) || EndsBefore(renewed, now.Add(29*day)) || after.CheckSignatureFrom(ca.cert) != nil {
		t.Errorf("it ends at %s", after.NotAfter)
	}
	if !bytes.Equal(before.RawSubject, after.RawSubject) || !slices.Equal(NamesOf(old.Cert), NamesOf(renewed)) ||
		!slices.Equal(before.ExtKeyUsage, after.ExtKeyUsage) || !bytes.HasSuffix(renewed, ca.Cert) {
		t.Errorf("got:\n%s", renewed)
	}
	if _, err := must(NewAuthority("other", now)).Extend(file, day, now); err == nil {
		t.Error("another CA has signed it")
	}
}
