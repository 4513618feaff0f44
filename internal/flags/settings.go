package flags

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
)

// Settings is an immutable set of etcd's settings. The zero value is empty.
type Settings struct {
	values map[string]value
}

// A value is in the one spelling that its kind allows, so equal values have
// equal text. Empty text is unset, but still overrides in a Merge.
type value struct {
	text string
	at   *hcl.Range
}

func (s Settings) put(name string, v value) Settings {
	return s.Merge(Settings{map[string]value{name: v}})
}

// With sets a value that etcdform derives, in command-line spelling. It panics
// if there is no such setting. The text may stem from the user, as a member's
// name does, so a bad value is kept for Check to report.
func (s Settings) With(name, text string) Settings {
	if canonical, err := row(name).parse(text); err == nil {
		text = canonical
	}
	return s.put(name, value{text: text})
}

func (s Settings) Without(names ...string) Settings {
	values := maps.Clone(s.values)
	for _, name := range names {
		delete(values, name)
	}
	return Settings{values}
}

// Merge returns the settings of both; those of over win.
func (s Settings) Merge(over Settings) Settings {
	values := make(map[string]value, len(s.values)+len(over.values))
	maps.Copy(values, s.values)
	maps.Copy(values, over.values)
	return Settings{values}
}

func (s Settings) Has(name string) bool { return s.Text(name) != "" }

// Text returns the value in command-line spelling, or "" when it is unset.
func (s Settings) Text(name string) string { return s.values[name].text }

// List returns the comma-separated items of the value, or nil when it is unset.
func (s Settings) List(name string) []string { return split(s.Text(name)) }

// Bool reports whether the setting is set to true, whatever etcd's default.
func (s Settings) Bool(name string) bool { return s.Text(name) == "true" }

// Range returns where the setting was written, or nil if it is unset or derived.
func (s Settings) Range(name string) *hcl.Range {
	if at := s.values[name].at; at != nil && s.Has(name) {
		return new(*at)
	}
	return nil
}

// Set returns the names that are set, sorted.
func (s Settings) Set() []string {
	names := slices.Sorted(maps.Keys(s.values))
	return slices.DeleteFunc(names, func(name string) bool { return !s.Has(name) })
}

// effective returns the value that etcd runs with. It is for settings whose
// default is the same in every release.
func (s Settings) effective(name string) string {
	if s.Has(name) {
		return s.Text(name)
	}
	return row(name).defaultIn(newest)
}

// URLs returns the items of a URL setting, or of etcd's default for it.
func (s Settings) URLs(name string) []string { return split(s.effective(name)) }

// DrainTime is the longest that a stopping etcd waits for its clients: its request timeout, at each listener in turn.
func (s Settings) DrainTime() time.Duration {
	requestTimeout := 5*time.Second + 2*time.Duration(s.number("election_timeout"))*time.Millisecond
	return time.Duration(len(s.URLs("listen_client_urls"))+len(s.URLs("listen_client_http_urls"))) * requestTimeout
}

// number is effective for a kindNumber. It is zero for a bad value.
func (s Settings) number(name string) int64 {
	n, _ := strconv.ParseInt(s.effective(name), 10, 64)
	return n
}

// firstSet returns the first of the names that is set to other than false.
func (s Settings) firstSet(names ...string) (string, bool) {
	for _, name := range names {
		if s.Has(name) && (s.Bool(name) || row(name).kind != kindBool) {
			return name, true
		}
	}
	return "", false
}

func split(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

// A Path is a file or directory on the host that a setting names.
type Path struct {
	Setting, Path       string
	Directory, Writable bool
}

// Paths returns every path that the settings name, ordered by setting.
func (s Settings) Paths() []Path {
	var paths []Path
	for _, name := range s.Set() {
		switch def := row(name); {
		case def.kind == kindFile:
			paths = append(paths, Path{Setting: name, Path: s.Text(name)})
		case def.kind == kindDirectory:
			paths = append(paths, Path{Setting: name, Path: s.Text(name), Directory: true, Writable: true})
		case def.kind == kindAuthToken:
			for _, option := range s.List(name) {
				if key, file, _ := strings.Cut(option, "="); key == "pub-key" || key == "priv-key" {
					paths = append(paths, Path{Setting: name, Path: file})
				}
			}
		case name == "log_outputs" || name == "log_output":
			for _, file := range logFiles(s.List(name)) {
				paths = append(paths, Path{Setting: name, Path: file, Writable: true})
			}
		}
	}
	return paths
}

// SoleLogFile returns the file that etcd logs to when it logs to no stream, or "".
func (s Settings) SoleLogFile() string {
	outputs := slices.Concat(s.List("log_outputs"), s.List("log_output"))
	if files := logFiles(outputs); len(files) > 0 && !slices.ContainsFunc(outputs, isLogStream) {
		return files[0]
	}
	return ""
}

func isLogStream(output string) bool {
	return output == "default" || output == "stdout" || output == "stderr"
}

func logFiles(outputs []string) []string {
	return slices.DeleteFunc(slices.Clone(outputs), func(output string) bool {
		return isLogStream(output) || output == "systemd/journal"
	})
}

// gateValues maps the names of feature gates to "true" or "false".
type gateValues map[string]string

func lookupGate(name string) (gate, bool) {
	i := slices.IndexFunc(gates, func(g gate) bool { return g.name == name })
	if i < 0 {
		return gate{}, false
	}
	return gates[i], true
}

func parseGates(text string) (string, error) {
	values := gateValues{}
	for _, item := range split(text) {
		name, state, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		on, err := strconv.ParseBool(strings.TrimSpace(state))
		if name == "" || err != nil {
			return "", errors.New("must give each gate as NAME=true or NAME=false")
		}
		if earlier, ok := values[name]; ok && earlier != strconv.FormatBool(on) {
			return "", errors.New("turns one gate both on and off")
		}
		values[name] = strconv.FormatBool(on)
	}
	return values.String(), nil
}

func (s Settings) gates() gateValues {
	values := gateValues{}
	for _, item := range s.List("feature_gates") {
		if name, state, _ := strings.Cut(item, "="); name != "" {
			values[name] = state
		}
	}
	return values
}

func (g gateValues) names() []string { return slices.Sorted(maps.Keys(g)) }

func (g gateValues) String() string {
	var items []string
	for _, name := range g.names() {
		items = append(items, name+"="+g[name])
	}
	return strings.Join(items, ",")
}

// gateOn reports whether a gate is turned on, in feature_gates or by the flag
// that it replaced, and by which of the two.
func (s Settings) gateOn(name string) (by string, on bool) {
	if old, ok := formerly(name); ok && s.Has(old.name) {
		return old.name, s.Bool(old.name)
	}
	return "feature_gates", s.gates()[name] == "true"
}
