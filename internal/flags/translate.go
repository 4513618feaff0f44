package flags

import (
	"cmp"
	"fmt"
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
	old, renamed := formerly(def.name)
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
		old, wasFlag := formerly(name)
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
	synonym, ok := formerly(def.name)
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
