package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/advice"
)

// A link is a CA of the operator's.
type link struct {
	Pair
	cert *x509.Certificate
	key  crypto.Signer
}

// An edit changes a CA before it is signed.
type edit func(*x509.Certificate, *link)

// sub makes a CA below l. The zero link makes a root.
func (l link) sub(name string, change edit) link {
	ca := link{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-9 * day), NotAfter: time.Now().Add(9 * day),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if change != nil {
		change(template, &ca)
	}
	if l.cert == nil {
		l = link{cert: template, key: ca.key}
	}
	ca.cert = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, l.cert, ca.key.Public(), l.key))))
	ca.Cert = encode(ca.cert)
	ca.Key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(ca.key))})
	return ca
}

func (l link) with(others ...link) *Authority {
	bundle := l.Cert
	for _, other := range others {
		bundle = slices.Concat(bundle, other.Cert)
	}
	return must(ParseAuthority(Pair{Cert: bundle, Key: l.Key}))
}

var memberRequest = Request{CommonName: "a", SANs: []string{"10.0.0.1", "a.example"}, Validity: day}

func TestCheck(t *testing.T) {
	now := time.Now()
	usages := func(all ...x509.ExtKeyUsage) edit { return func(c *x509.Certificate, _ *link) { c.ExtKeyUsage = all } }
	domain := func(name string) edit {
		return func(c *x509.Certificate, _ *link) { c.PermittedDNSDomains = []string{name} }
	}
	excluded := func(cidr string) edit {
		_, network, _ := net.ParseCIDR(cidr)
		return func(c *x509.Certificate, _ *link) { c.ExcludedIPRanges = []*net.IPNet{network} }
	}
	bits := func(n int) edit {
		return func(_ *x509.Certificate, l *link) { l.key = must(rsa.GenerateKey(rand.Reader, n)) }
	}
	const usage, names = advice.Words("use a CA with serverAuth and clientAuth"), advice.Words("use only names that it permits")
	for name, c := range map[string]struct {
		fault, cure edit
		says        advice.Words
		// rootOnly is for a fault that the issuing CA cannot have.
		rootOnly bool
	}{
		"servers only": {fault: usages(x509.ExtKeyUsageServerAuth), cure: usages(x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth), says: usage},
		"clients only": {fault: usages(x509.ExtKeyUsageClientAuth), says: usage},
		"domain":       {fault: domain("ample"), cure: domain("example"), says: names},
		"subdomains":   {fault: domain(".a.example"), cure: domain(".example"), says: names},
		"network":      {fault: excluded("10.0.0.0/8"), cure: excluded("10.1.0.0/16"), says: names},
		"weak":         {fault: bits(1024), cure: bits(2048), says: advice.Words("use RSA with at least 2048 bits")},
		"early": {
			fault: func(c *x509.Certificate, _ *link) { c.NotBefore = now.Add(day) },
			says:  advice.Words("correct this machine's clock, or wait until then"),
		},
		"critical extension": {
			fault: func(c *x509.Certificate, _ *link) {
				c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Critical: true, Value: asn1.NullBytes}}
			},
			says: advice.Words("use a CA without that fault"),
		},
		"expired": {
			fault: func(c *x509.Certificate, _ *link) { c.NotAfter = now.Add(-day) },
			says:  advice.Words("replace it with its renewed certificate"), rootOnly: true,
		},
		"path length": {
			fault: func(c *x509.Certificate, _ *link) { c.MaxPathLenZero = true }, cure: func(c *x509.Certificate, _ *link) { c.MaxPathLen = 1 },
			says: advice.Words("use a CA that is nearer to the root"), rootOnly: true,
		},
		"no CA": {
			fault: func(c *x509.Certificate, _ *link) { c.IsCA = false },
			says:  advice.Words("use a chain in which every issuer has CA:TRUE"), rootOnly: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(inRoot, inIssuer edit) error {
				root := link{}.sub("root", inRoot)
				return root.sub("issuer", inIssuer).with(root).Check(memberRequest, now)
			}
			err := check(c.fault, nil)
			c.says.In(t, fmt.Sprint(err))
			if !Tolerable(err) || !strings.Contains(err.Error(), `"root"`) {
				t.Errorf("members trust the issuer, and overlook a fault of the root: %v", err)
			}
			if !c.rootOnly {
				err := check(nil, c.fault)
				c.says.In(t, fmt.Sprint(err))
				if Tolerable(err) != (name == "weak") {
					t.Errorf("tolerable is %t: %v", Tolerable(err), err)
				}
			}
			if err := check(c.cure, nil); err != nil {
				t.Errorf("after the cure: %v", err)
			}
		})
	}
}

func TestChain(t *testing.T) {
	now := time.Now()
	root := link{}.sub("root", nil)
	middle := root.sub("middle", nil)
	issuer := middle.sub("issuer", nil)
	expired := root.sub("middle", func(c *x509.Certificate, l *link) { c.NotAfter, l.key = now.Add(-day), middle.key })

	advice.Words("replace it with the one that did").In(t, fmt.Sprint(issuer.with(root.sub("middle", nil)).Check(memberRequest, now)))
	_, err := ParseAuthority(Pair{Cert: slices.Concat(root.Cert, issuer.Cert), Key: issuer.Key})
	advice.Words("put that one first").In(t, fmt.Sprint(err))

	ca := issuer.with(root, expired, middle)
	pair, use := must(ca.Issue(memberRequest, now)), Use{Address: "a.example", Connects: true}
	if sent := ParseChain(pair.Cert)[1:]; string(encode(sent...)) != string(issuer.Cert)+string(middle.Cert) {
		t.Errorf("%d CAs are sent, or in the wrong order", len(sent))
	}
	alone := Pair{Cert: encode(leafOf(pair.Cert)), Key: pair.Key}
	advice.Words("add any intermediate CAs").In(t, fmt.Sprint(CheckMember(alone, root.Cert, use, now)))
	if err := CheckMember(pair, root.Cert, use, now); err != nil {
		t.Error(err)
	}
	stale := Pair{Cert: slices.Concat(alone.Cert, issuer.Cert, expired.Cert), Key: pair.Key}
	for _, trusted := range [][]byte{nil, root.Cert} {
		if err := CheckMember(stale, trusted, use, now); !strings.Contains(fmt.Sprint(err), `"middle" expired`) || Tolerable(err) != (trusted == nil) {
			t.Errorf("an expired link gives %v", err)
		}
	}

	for _, c := range []struct{ got, want string }{
		{ca.Due(pair, memberRequest, now), ""},
		{ca.Due(alone, memberRequest, now), "its chain changed"},
		{issuer.with(expired).Due(alone, memberRequest, now), ""},
		{must(ParseAuthority(Pair{Cert: issuer.Cert})).Due(pair, memberRequest, now), ""},
		{issuer.with(root).Gap(), "middle"},
		{issuer.with(middle).Gap(), ""},
		{string(must(ParseAuthority(Pair{Cert: slices.Concat(root.Key, root.Cert), Key: root.Key})).Cert), string(root.Cert)},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestTrusted(t *testing.T) {
	root, other := link{}.sub("root", nil), link{}.sub("other", nil)
	middle := root.sub("middle", nil)
	issuer := middle.sub("issuer", nil)
	ca, commented := issuer.with(middle, root, other), slices.Concat([]byte("# ours\n"), issuer.Cert)
	for name, c := range map[string]struct{ got, want []byte }{
		"peers of a new cluster":   {ca.Trusted(nil, false), slices.Concat(issuer.Cert, other.Cert)},
		"clients of a new cluster": {ca.Trusted(nil, true), slices.Concat(issuer.Cert, root.Cert, other.Cert)},
		"all are trusted already":  {ca.Trusted(ca.Cert, false), ca.Cert},
		"a link is appended":       {issuer.with(middle).Trusted(commented, true), commented},
		"the root is taken out":    {issuer.with().Trusted(ca.Cert, true), issuer.Cert},
	} {
		if string(c.got) != string(c.want) {
			t.Errorf("%s: got\n%s", name, c.got)
		}
	}
}

func TestSources(t *testing.T) {
	now := time.Now()
	ca, request := must(NewAuthority("ca", now)), memberRequest
	request.Sources = []string{"10.9.0.1"}
	pair := must(ca.Issue(request, now))
	if !slices.Equal(SourcesOf(pair.Cert), request.Sources) || ParseChain(pair.Cert)[0].VerifyHostname("10.9.0.1") != nil {
		t.Errorf("the sources are %v, and the names %v", SourcesOf(pair.Cert), NamesOf(pair.Cert))
	}
}
