package flags

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
)

// Check reports what every version of etcd would refuse, and warns of what
// starts but is surely wrong. A diagnostic about derived settings has no Subject.
// asFile says that etcd will read the settings from a configuration file.
func (s Settings) Check(asFile bool) hcl.Diagnostics {
	f := &findings{settings: s}
	for _, name := range s.Set() {
		if _, err := row(name).parse(s.Text(name)); err != nil {
			f.diags = append(f.diags, invalid(name, err, s.Range(name)))
		}
	}
	if f.diags.HasErrors() {
		return f.diags
	}
	f.checkSynonyms()
	f.checkPaths()
	f.checkListeners()
	f.checkAdvertised(asFile)
	f.checkTLS()
	f.checkBootstrap()
	f.checkTiming()
	f.checkStorage()
	f.checkLogging()
	return f.diags
}

// checkSynonyms refuses one setting under two names. etcd 3.6, which has both,
// does the same, and for other versions one would be translated onto the other.
func (f *findings) checkSynonyms() {
	for _, name := range f.settings.Set() {
		def := row(name)
		if name == "debug" && (!f.settings.Bool(name) || f.settings.Text("log_level") == "debug") {
			continue
		}
		if f.settings.Has(def.successor) {
			f.refuse(f.firstWritten(name, def.successor), "Conflicting settings",
				"%s is an older name for %s, and both are set. Keep only %[2]s.", name, def.successor)
		}
		if _, ok := f.settings.gates()[def.gate]; ok {
			f.refuse(f.firstWritten(name, "feature_gates"), "Conflicting settings",
				"%s is an older name for %s in feature_gates, and both are set. Keep the gate.", name, def.gate)
		}
	}
}

func (f *findings) checkPaths() {
	for _, p := range f.settings.Paths() {
		if p.Setting != "data_dir" && !path.IsAbs(p.Path) {
			f.refuse(p.Setting, "Relative path in "+p.Setting,
				"%s names a path on the host that runs etcd, so it must start with a slash.", p.Setting)
		}
	}
}

func (f *findings) checkListeners() {
	listeners := []string{"listen_client_urls", "listen_peer_urls", "listen_metrics_urls", "listen_client_http_urls"}
	for i, first := range listeners {
		for _, second := range listeners[i+1:] {
			for _, e := range f.settings.endpoints(first) {
				if slices.ContainsFunc(f.settings.endpoints(second), e.collides) {
					f.refuse(f.firstWritten(second, first), "Two listeners on one address",
						"%s (%s) and %s (%s) overlap. Give each a port of its own.",
						first, f.settings.effective(first), second, f.settings.effective(second))
					break
				}
			}
		}
	}
}

func (f *findings) checkAdvertised(asFile bool) {
	// With a file, etcd starts and advertises its default.
	if !asFile && f.settings.Has("listen_client_urls") && !f.settings.Has("advertise_client_urls") && !f.settings.isProxy() {
		f.refuse("listen_client_urls", "Missing advertise_client_urls",
			"With listen_client_urls set, etcd needs advertise_client_urls: the URLs at which clients reach this member.")
	}
	for _, name := range []string{"advertise_client_urls", "initial_advertise_peer_urls"} {
		for _, e := range f.settings.endpoints(name) {
			if e.ip().IsUnspecified() {
				f.warn(name, "Advertised address "+e.host,
					"%s tells other machines where to connect, and they cannot reach this one at %s. Use an address of the host.",
					name, e.host)
				break
			}
		}
	}
}

func (s Settings) isProxy() bool { return s.effective("proxy") != "off" }

func (f *findings) checkTiming() {
	heartbeat, election := f.settings.number("heartbeat_interval"), f.settings.number("election_timeout")
	if election < 5*heartbeat {
		f.refuse(f.firstWritten("election_timeout", "heartbeat_interval"), "Election timeout too short",
			"election_timeout (%d ms) must be at least 5 times heartbeat_interval (%d ms).", election, heartbeat)
	}
}

func (f *findings) checkStorage() {
	_, err := strconv.Atoi(f.settings.effective("auto_compaction_retention"))
	if err != nil && f.settings.Text("auto_compaction_mode") == "revision" {
		f.refuse(f.firstWritten("auto_compaction_retention", "auto_compaction_mode"), "Retention is not a number of revisions",
			`With auto_compaction_mode = "revision", auto_compaction_retention counts revisions. `+
				`Give a number, or use the mode "periodic".`)
	}
	_, checkpoint := f.settings.gateOn("LeaseCheckpoint")
	if by, persist := f.settings.gateOn("LeaseCheckpointPersist"); persist && !checkpoint {
		f.refuse(by, "Lease checkpoints are off",
			"Persisting lease checkpoints needs the gate LeaseCheckpoint, or experimental_enable_lease_checkpoint, as well.")
	}
	if f.settings.Bool("enable_v2") && f.settings.Has("v2_deprecation") && f.settings.Text("v2_deprecation") != "not-yet" {
		f.refuse(f.firstWritten("enable_v2", "v2_deprecation"), "Conflicting settings",
			`enable_v2 serves the v2 store, which v2_deprecation disables unless it is "not-yet".`)
	}
}

func (f *findings) checkLogging() {
	name, _ := f.settings.firstSet("log_outputs", "log_output")
	outputs := f.settings.List(name)
	if len(outputs) > 1 && slices.Contains(outputs, "default") {
		f.refuse(name, "Invalid value for "+name, `etcd does not combine "default" with other outputs. Write "stderr" instead.`)
	}
	// etcd takes the journal for a file here.
	if f.settings.Bool("enable_log_rotation") && (len(logFiles(outputs)) != 1 || slices.Contains(outputs, "systemd/journal")) {
		f.refuse("enable_log_rotation", "No log file to rotate",
			"enable_log_rotation needs exactly one file in log_outputs, with at most stdout and stderr beside it.")
	}
}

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
			f.refuse(f.firstWritten(listeners[i], cert, key), "TLS listener without a certificate",
				"%s has a TLS URL, which needs both %s and %s, or %s.", listeners[i], cert, key, auto)
		}
	}
	f.together(prefix+"client_cert_file", prefix+"client_key_file")

	plain := slices.ContainsFunc(f.settings.endpoints(listeners[0]), func(e endpoint) bool { return !e.isTLS() })
	name, ok := f.settings.firstSet(cert, key, auto, prefix+"client_cert_auth", prefix+"trusted_ca_file", prefix+"ca_file")
	// A cluster on its way to https derives both, and says so itself.
	if plain && ok && (f.settings.Range(name) != nil || f.settings.Range(listeners[0]) != nil) {
		f.warn(f.firstWritten(name, listeners[0]), "Certificates on a plain-text listener",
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

// findings collects diagnostics, each placed at the attribute of a setting.
type findings struct {
	settings Settings
	diags    hcl.Diagnostics
}

func (f *findings) add(severity hcl.DiagnosticSeverity, name, summary, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	f.diags = append(f.diags, &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: detail, Subject: f.settings.Range(name)})
}

func (f *findings) refuse(name, summary, format string, args ...any) {
	f.add(hcl.DiagError, name, summary, format, args...)
}

func (f *findings) warn(name, summary, format string, args ...any) {
	f.add(hcl.DiagWarning, name, summary, format, args...)
}

// firstWritten picks, among settings that are wrong together, one that is in the files.
func (f *findings) firstWritten(names ...string) string {
	for _, name := range names {
		if f.settings.Range(name) != nil {
			return name
		}
	}
	return names[0]
}

// invalid describes an error of parse or fromCty.
func invalid(name string, err error, at *hcl.Range) *hcl.Diagnostic {
	return &hcl.Diagnostic{
		Severity: hcl.DiagError,
		Summary:  "Invalid value for " + name,
		Detail:   fmt.Sprintf("%s %s.", name, err),
		Subject:  at,
	}
}
