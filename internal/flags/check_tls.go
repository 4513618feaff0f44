package flags

import (
	"slices"
)

func (f *findings) checkTLS() {
	f.checkTransport("", "listen_client_urls", "listen_client_http_urls", "listen_metrics_urls")
	f.checkTransport("peer_", "listen_peer_urls")

	if f.settings.Has("peer_cert_allowed_cn") && f.settings.Has("peer_cert_allowed_hostname") &&
		f.settings.listensWithTLS("listen_peer_urls") {
		f.refuse("peer_cert_allowed_hostname", "Conflicting settings",
			"etcd takes peer_cert_allowed_cn or peer_cert_allowed_hostname, not both.")
	}
	if f.settings.Text("tls_min_version") != "TLS1.3" {
		return
	}
	if f.settings.Has("cipher_suites") {
		f.refuse("cipher_suites", "Conflicting settings",
			"The cipher suites of TLS 1.3 are fixed. Remove cipher_suites, or lower tls_min_version.")
	}
	if f.settings.Text("tls_max_version") == "TLS1.2" {
		f.refuse("tls_max_version", "Conflicting settings", "tls_max_version is below tls_min_version.")
	}
}

func (s Settings) listensWithTLS(listener string) bool {
	return slices.ContainsFunc(s.endpoints(listener), endpoint.isTLS)
}

// checkTransport checks the client side, or with the prefix "peer_" the peer
// side. The first listener is the main one.
func (f *findings) checkTransport(prefix string, listeners ...string) {
	cert, key, auto := prefix+"cert_file", prefix+"key_file", prefix+"auto_tls"
	if !f.settings.Bool(auto) && (!f.settings.Has(cert) || !f.settings.Has(key)) {
		if i := slices.IndexFunc(listeners, f.settings.listensWithTLS); i >= 0 {
			f.refuse(f.blame(listeners[i], cert, key), "TLS listener without a certificate",
				"%s has a TLS URL, which needs both %s and %s, or %s.", listeners[i], cert, key, auto)
		}
	}
	f.together(prefix+"client_cert_file", prefix+"client_key_file")

	plain := slices.ContainsFunc(f.settings.endpoints(listeners[0]), func(e endpoint) bool { return !e.isTLS() })
	name, ok := f.settings.firstSet(cert, key, auto, prefix+"client_cert_auth", prefix+"trusted_ca_file", prefix+"ca_file")
	if plain && ok {
		f.warn(f.blame(name, listeners[0]), "Certificates on a plain-text listener",
			"%s does not apply to the http:// URLs in %s (%s): traffic there is neither encrypted nor authenticated. Use https://.",
			name, listeners[0], f.settings.effective(listeners[0]))
	}
}

// together refuses either setting without the other.
func (f *findings) together(a, b string) {
	f.needs(a, b)
	f.needs(b, a)
}

func (f *findings) needs(name, other string) {
	if f.settings.Has(name) && !f.settings.Has(other) {
		f.refuse(name, "Missing "+other, "%s needs %s as well.", name, other)
	}
}
