package config

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/spec"
)

func (r *reader) lifetime() (validity, renewBefore time.Duration) {
	validity = r.duration("validity")
	renewBefore = r.durationUpTo("renew_before", validity/3)
	if renewBefore >= validity && validity > 0 {
		r.invalid("renew_before", "renew_before must be shorter than validity, or every run would renew.")
	}
	if validity > 0 && validity < time.Hour {
		r.warnf("validity", "A very short validity",
			"Only apply renews certificates. A bare number counts seconds; for days, write one such as \"90d\".")
	}
	return validity, renewBefore
}

func (r *reader) tls() spec.TLS {
	t := spec.TLS{Enabled: r.boolean("enabled"), ExtraSANs: r.commaList("extra_sans")}
	t.ClientCA, t.PeerCA = r.authorityIfUsable(""), r.authorityIfUsable("peer_")
	t.Validity, t.RenewBefore = r.lifetime()
	if slices.ContainsFunc(t.ExtraSANs, func(name string) bool { return !validAddress(strings.TrimPrefix(name, "*.")) }) {
		r.invalid("extra_sans", "extra_sans takes DNS names and IP addresses.")
	}
	for _, a := range r.block.Attributes {
		if !t.Enabled && a.Name != "enabled" {
			r.errorf(a.Name, "TLS is off", "%s has no effect with enabled = false.", a.Name)
		}
	}
	return t
}

// authorityIfUsable lets a partial load go without a CA that is missing or has expired.
func (r *reader) authorityIfUsable(prefix string) *pki.Authority {
	if !r.config.partial {
		return r.authority(prefix)
	}
	quiet := *r
	quiet.diags = new(hcl.Diagnostics)
	if ca := quiet.authority(prefix); !quiet.diags.HasErrors() {
		return ca
	}
	return nil
}

func (r *reader) authority(prefix string) *pki.Authority {
	cert, key := prefix+"ca_cert_file", prefix+"ca_key_file"
	if r.together(cert, key); !r.has(cert) || !r.has(key) {
		return nil
	}
	pair := pki.Pair{Cert: r.file(cert), Key: r.file(key)}
	if pair.Cert == nil || pair.Key == nil {
		return nil
	}
	ca, err := pki.ParseAuthority(pair)
	if err != nil {
		r.invalid(cert, "This CA cannot be used: %v.", err)
	} else if time.Now().After(ca.Expiry()) {
		r.invalid(cert, "This CA expired on %s.", ca.Expiry().Format(time.DateOnly))
	}
	return ca
}

// Certificate is an etcd_certificate block.
type Certificate struct {
	*Block
	Cluster, Directory, Owner string
	Request                   pki.Request
}

func decodeCertificate(r *reader) {
	c := &Certificate{Block: r.resource(), Cluster: r.reference("cluster"), Owner: r.text("owner")}
	c.Request.CommonName = r.textOr("common_name", r.block.Name)
	c.Request.Validity, c.Request.RenewBefore = r.lifetime()
	switch c.Request.CommonName {
	case "":
		r.invalid("common_name", "common_name must not be empty.")
	case "root":
		r.warnf("common_name", "A certificate for root",
			"etcd takes the common name as the user, so with auth on this certificate may do anything.")
	}
	r.checkIssuer(r.config.Cluster(c.Cluster))

	c.Directory = r.clientFile("directory", c.Block)
	same := slices.IndexFunc(r.config.Certificates, func(other *Certificate) bool {
		return other.Host == c.Host && other.Directory == c.Directory
	})
	switch {
	case c.Directory == "":
		r.errorf("directory", "Missing directory", "Give the directory for ca.crt, client.crt and client.key.")
	case c.Host == "" && !path.IsAbs(c.Directory):
		r.invalid("directory", "There is no directory on this machine to resolve it against: give an absolute path.")
	case same >= 0:
		r.errorf("directory", "Two certificates share a directory",
			"%s writes the same files. Give each a directory of its own.", r.config.Certificates[same].Address)
	}
	r.config.Certificates = append(r.config.Certificates, c)
}

func (r *reader) checkIssuer(issuer *Cluster) {
	switch {
	case !r.has("cluster"):
		r.errorf("", "Missing cluster", "Name the cluster whose CA signs it, as in cluster = etcd_cluster.NAME.")
	case issuer == nil:
	case !issuer.Spec.TLS.Enabled:
		r.errorf("cluster", "TLS is off",
			"%s has tls { enabled = false }, so it has no CA, and its clients need no certificate.", issuer.Address)
	case issuer.Spec.TLS.ClientCA == nil && len(issuer.Spec.Members) > 0 && issuer.Spec.Members[0].Spec.Settings.Has("cert_file"):
		r.errorf("cluster", "No CA to sign with",
			"The members of %s bring their own certificates. Give their CA as ca_cert_file and ca_key_file in its tls block.",
			issuer.Address)
	}
}
