package flags

import (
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

// ClientURL is the URL to show to clients. Without advertise_client_urls, which a configuration file may leave out,
// etcd advertises a default at which it may not listen.
func (s Settings) ClientURL() string {
	if s.Has("advertise_client_urls") {
		return s.URLs("advertise_client_urls")[0]
	}
	return s.URLs("listen_client_urls")[0]
}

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
