package config

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/flags"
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
	t.CAGeneration, t.KeepOldCA = r.integer("ca_generation"), r.boolean("keep_old_ca")
	if r.has("allow_plaintext") {
		t.AllowPlaintext = new(r.boolean("allow_plaintext"))
	}
	t.Validity, t.RenewBefore = r.lifetime()
	if slices.ContainsFunc(t.ExtraSANs, func(name string) bool { return !IsSAN(name) }) {
		r.invalid("extra_sans", "extra_sans takes DNS names and IP addresses.")
	}
	for _, a := range r.block.Attributes {
		if !t.Enabled && a.Name != "enabled" {
			r.errorf(a.Name, "TLS is off", "%s has no effect with enabled = false.", a.Name)
		}
	}
	return t
}

// IsSAN reports whether extra_sans takes a name.
func IsSAN(name string) bool { return validAddress(strings.TrimPrefix(name, "*.")) }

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
	r.together(cert, key)
	if !r.has(cert) || !r.has(key) {
		return nil
	}
	pair := pki.Pair{Cert: r.pemFile(cert), Key: r.pemFile(key)}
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

// checkMoveToHTTPS is for a member's own URLs, which say where the move ends.
func (r *reader) checkMoveToHTTPS(own flags.Settings) {
	for _, name := range []string{"listen_client_urls", "advertise_client_urls", "listen_peer_urls"} {
		if strings.Contains(own.Text(name), "http://") {
			r.errorf(name, "A plain URL", "Write https:// in %s. allow_plaintext says whether the members also take http there.", name)
		}
	}
	if own.Has("listen_client_http_urls") {
		r.errorf("listen_client_http_urls", "One scheme to a port", "With it, etcd cannot take http and https on one port. "+
			"Remove listen_client_http_urls until allow_plaintext is gone from the files.")
	}
}
