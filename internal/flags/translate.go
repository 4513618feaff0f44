package flags

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// A translation restates settings in the names that one release has.
type translation struct {
	in       Settings
	findings findings // about the settings as they were written
	version  string   // as the user knows it
	release  release
	asFile   bool

	out   Settings
	notes []string
}

// can reports whether the release takes the setting in the form being rendered.
func (t *translation) can(def setting) bool {
	return def.kind != kindRefused && def.in.has(t.release) && (!t.asFile || def.inFile(t.release))
}

func (t *translation) translate() {
	for _, name := range t.in.Set() {
		def, text := row(name), t.in.Text(name)
		switch {
		case name == "feature_gates":
			t.translateGates()
		case name == "auto_compaction_retention" && t.release < v33:
			t.wholeHours(name, text)
		case name == "discovery_fallback" && text == "exit" && t.release >= v36:
			t.drop(name, text)
		case def.gate != "" && t.can(row("feature_gates")) && (!t.can(def) || t.in.Has("feature_gates")):
			// 3.6 has both spellings, but sees a conflict wherever one gate's
			// name is part of another's, so they are never mixed.
			t.setGate(def.gate, text)
			t.note(name, "feature_gates "+def.gate+"="+text)
		case t.can(def):
			t.out = t.out.put(name, t.in.values[name])
		default:
			t.replace(def, text)
		}
	}
}

// replace deals with a setting that the release lacks.
func (t *translation) replace(def setting, text string) {
	old, renamed := predecessor(def.name)
	switch name := def.name; {
	case name == "debug" && text == "true":
		t.rename(name, "log_level", "debug")
	case name == "log_level" && text == "debug":
		t.rename(name, "debug", "true")
	case name == "debug" || name == "log_level":
		t.dropOrRefuse(def, text)

	case name == "ca_file" || name == "peer_ca_file":
		auth := strings.TrimSuffix(name, "ca_file") + "client_cert_auth"
		if t.in.Text(auth) == "false" {
			t.findings.refuse(name, "Conflicting settings", "%s requires certificates, but %s is false. Use %s.", name, auth, def.successor)
		}
		t.rename(name, def.successor, text)
		t.rename(name, auth, "true")

	case name == "log_format" && text == "json" && t.release.series() == v35:
		t.drop(name, text)
	case name == "log_format" && text == "json" && t.release.series() == v34 && t.in.Text("logger") != "capnslog":
		t.rename(name, "logger", "zap")

	case def.successor != "" && t.can(row(def.successor)):
		t.rename(name, def.successor, text)
	case renamed && t.can(old):
		t.rename(name, old.name, text)
	default:
		t.dropOrRefuse(def, text)
	}
}

func (t *translation) translateGates() {
	values := t.in.gates()
	for _, name := range values.names() {
		g, known := lookupGate(name)
		old, wasFlag := predecessor(name)
		switch {
		case known && g.in.has(t.release), !known && t.release.series() > newest:
			t.setGate(name, values[name])
		case !known:
			var names []string
			for _, g := range gates {
				names = append(names, g.name)
			}
			t.findings.refuse("feature_gates", "Unknown feature gate "+name, "feature_gates takes %s.", english.WordSeries(names, "and"))
		case wasFlag && t.can(old):
			t.out = t.out.put(old.name, value{values[name], t.in.Range("feature_gates")})
			t.note("feature_gates "+name, old.flag()+"="+values[name])
		default:
			detail := fmt.Sprintf("In feature_gates, %s needs etcd %s", name, g.in)
			if wasFlag {
				detail += fmt.Sprintf("; as %s it is in %s", old.name, old.in)
			}
			t.findings.refuse("feature_gates", fmt.Sprintf("etcd %s has no feature gate %s", t.version, name),
				"%s. Remove it, or run one of those versions.", detail)
		}
	}
}

func (t *translation) setGate(name, state string) {
	values := t.out.gates()
	values[name] = state
	t.out = t.out.put("feature_gates", value{values.String(), t.in.Range("feature_gates")})
}

// wholeHours is for 3.2, whose retention is an integer.
func (t *translation) wholeHours(name, text string) {
	length, err := time.ParseDuration(text)
	switch {
	case err != nil || length == 0:
		t.out = t.out.put(name, t.in.values[name])
	case length%time.Hour == 0:
		t.rename(name, name, strconv.FormatInt(int64(length/time.Hour), 10))
	default:
		t.findings.refuse(name, "Invalid value for "+name,
			"etcd %s keeps history for whole hours only. Other durations need etcd %s.", t.version, since(v33))
	}
}

func (t *translation) rename(from, to, text string) {
	t.out = t.out.put(to, value{text, t.in.Range(from)})
	t.note(from, row(to).flag()+"="+text)
}

func (t *translation) note(from, to string) {
	t.notes = append(t.notes, fmt.Sprintf("%s becomes %s for etcd %s", from, to, t.version))
}

func (t *translation) drop(name, text string) {
	t.notes = append(t.notes, fmt.Sprintf("%s = %s is left out: etcd %s behaves so without it", name, text, t.version))
}

func (t *translation) dropOrRefuse(def setting, text string) {
	if text == def.idle {
		t.drop(def.name, text)
		return
	}
	synonym, ok := predecessor(def.name)
	if def.successor != "" {
		synonym, ok = row(def.successor), true
	}
	if t.asFile && (def.in.has(t.release) || ok && synonym.in.has(t.release) && synonym.kind == def.kind) {
		t.refuseInFile(def)
		return
	}

	detail := fmt.Sprintf("%s is in etcd %s", def.name, def.in)
	if ok {
		detail += fmt.Sprintf("; as %s it is in %s", synonym.name, synonym.in)
	}
	if g, ok := lookupGate(def.gate); ok {
		detail += fmt.Sprintf("; as the feature gate %s it is in %s", g.name, g.in)
	}
	advice := cmp.Or(def.instead, "Remove the setting, or run one of those versions.")
	t.findings.refuse(def.name, fmt.Sprintf("etcd %s has no %s", t.version, def.name), "%s. %s", detail, advice)
}

func (t *translation) refuseInFile(def setting) {
	detail := fmt.Sprintf("No version of etcd reads %s from a file.", def.name)
	if def.key != noKey {
		first := oldest
		for _, l := range []lifetime{def.in, def.keyIn} {
			if len(l.first) > 0 {
				first = max(first, l.first[0])
			}
		}
		detail = fmt.Sprintf("etcd reads %s from a file in %s.", def.name, since(first))
	}
	t.findings.refuse(def.name, fmt.Sprintf("%s cannot go in a config_file for etcd %s", def.name, t.version),
		"%s Remove config_file, and the settings are passed as flags.", detail)
}

// checkValues reports the values that this release refuses and others accept.
// It checks the translated settings, which keep the ranges of their sources.
func (t *translation) checkValues() {
	f := &findings{settings: t.out}
	f.checkURLsIn(t.release)
	f.checkLoggingIn(t.release)
	f.checkV2StoreIn(t.release)
	for _, name := range f.settings.Set() {
		if isAllowedList(name) && len(f.settings.List(name)) > 1 && t.release < allowedLists {
			f.refuse(name, "Too many names in "+name,
				"etcd %s would read them as one name. Several need etcd %s.", t.version, since(allowedLists))
		}
	}
	t.findings.diags = append(t.findings.diags, f.diags...)
}

func isAllowedList(name string) bool { return strings.Contains(name, "_cert_allowed_") }

func (f *findings) checkURLsIn(r release) {
	for _, name := range f.settings.Set() {
		if kind := row(name).kind; kind != kindURLs && kind != kindListen {
			continue
		}
		for _, e := range f.settings.endpoints(name) {
			if e.host == "" && r >= v34 {
				f.refuse(name, "Invalid value for "+name, "From etcd %s on, each URL in %s needs a host.", v34, name)
			}
			if _, _, err := net.SplitHostPort(e.host); e.isUnix() && r < v35 && (err != nil || strings.Contains(e.host, "/")) {
				f.refuse(name, "Invalid value for "+name,
					"Before etcd %s, a socket's URL has the form unix://NAME:NUMBER, with no path.", v35)
			}
		}
	}
	if origins := f.settings.List("cors"); r >= v34 && f.settings.Text("cors") != "*" && checkURLs(origins, false) != nil {
		f.refuse("cors", "Invalid value for cors",
			`From etcd %s on, cors is "*" alone, or origins with a port and no path, such as "https://example.com:443".`, v34)
	}
}

func (f *findings) checkLoggingIn(r release) {
	if r >= v35 && f.settings.Text("logger") == "capnslog" {
		f.refuse("logger", "Invalid value for logger", `The logger capnslog is in etcd %s. Use "zap", or remove logger.`, before(v35))
	}
	name, ok := f.settings.firstSet("log_outputs", "log_output")
	if ok && r < v35 && f.settings.Text("logger") != "zap" && !isLogStream(f.settings.Text(name)) {
		f.refuse(name, "Invalid value for "+name,
			`The logger capnslog writes to one of default, stdout and stderr. `+
				`Other outputs, and several, need logger = "zap" on etcd %s, or etcd %s.`, v34, since(v35))
	}
}

// checkV2StoreIn checks the settings that were removed with the v2 store.
func (f *findings) checkV2StoreIn(r release) {
	if r >= v36 && f.settings.Has("max_snapshots") {
		f.warn("max_snapshots", "Deprecated setting", "max_snapshots is deprecated from etcd %s on, and a later version will drop it.", v36)
	}
	if r >= v36 && f.settings.Text("discovery_fallback") == "proxy" {
		f.refuse("discovery_fallback", "Invalid value for discovery_fallback",
			`The v2 proxy is in etcd %s. Use "exit", or remove discovery_fallback.`, before(v36))
	}

	const name = "v2_deprecation"
	skipCheck := since(v35+32, v36+13)
	switch stage := f.settings.Text(name); {
	case stage == "not-yet" && r >= v36:
		f.refuse(name, "Invalid value for "+name, `Only etcd %s takes "not-yet". %s`, v35, useV3API)
	case stage == "write-only-skip-check" && !skipCheck.has(r):
		f.refuse(name, "Invalid value for "+name, `%q is in etcd %s. Use "write-only".`, stage, skipCheck)
	case stage == "write-only-skip-check" && r >= v37:
		f.warn(name, "Setting has no effect", "From %s on, etcd accepts this value and overrides it. Remove %s.", v37, name)
	case (stage == "write-only-drop-data" || stage == "gone") && r >= v36:
		f.refuse(name, "Invalid value for "+name,
			`Only etcd %s obeys %q; later versions accept it and run with "write-only". Remove %s.`, v35, stage, name)
	}
}
