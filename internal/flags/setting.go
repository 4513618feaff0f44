// Package flags is the one table of etcd's settings by version, and all that
// follows from it: decoding attributes, checking them, rendering them as
// arguments or as a configuration file, and reading both forms back.
//
// A setting's name is its HCL attribute: the flag with underscores for dashes.
package flags

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
)

// A kind is the type of a setting's value.
type kind int

const (
	kindText kind = iota
	kindBool
	kindNumber    // a whole number, which is a count of the setting's unit if it has one
	kindDuration  // spelled with a unit as a flag, and in nanoseconds in a file
	kindRetention // hours, revisions or a duration
	kindFile      // a file that etcd reads
	kindDirectory // a directory that etcd writes
	kindJSON
	kindAuthToken
	kindList    // a YAML list in a file
	kindJoined  // a list that a file takes as one comma-separated string
	kindURLs    // URLs that others connect to
	kindListen  // URLs that etcd binds
	kindCluster // NAME=URL pairs
	kindGates   // NAME=BOOL pairs
	kindRefused // a property of the Chef cookbook that no etcd has had
)

func (k kind) isList() bool {
	return slices.Contains([]kind{kindList, kindJoined, kindURLs, kindListen, kindCluster, kindGates}, k)
}

// A setting is one row of the table. Values are in command-line spelling.
type setting struct {
	name string
	kind kind
	in   lifetime // the releases that have the flag

	def     string    // etcd's default, where that is not empty or false
	then    amendment // a later default
	example string    // valid and not the default; booleans and old names need none

	oneOf       []string      // the permitted values, or items of a list
	unit        time.Duration // what a bare number counts, for a length of time
	least, most int64         // bounds, in nanoseconds for kindDuration; a most of zero is none
	secret      bool

	key   string   // the dotted path in a configuration file, if not the flag; or noKey
	keyIn lifetime // the releases that read the key, if fewer than have the flag

	successor string // the setting that replaced this one
	gate      string // the feature gate that replaced this one
	idle      string // the value that asks for what a release without the flag does anyway
	instead   string // advice for releases without the flag
}

// An amendment is a default that holds from a release on.
type amendment struct {
	from release
	def  string
}

const noKey = "-"

func lookup(name string) (setting, bool) {
	for i := range table {
		if table[i].name == name {
			return table[i], true
		}
	}
	return setting{}, false
}

// row is for names that the program, not the user, supplies.
func row(name string) setting {
	def, ok := lookup(name)
	if !ok {
		panic("flags: no setting is named " + name)
	}
	return def
}

// predecessor returns the setting that a newer setting, or a feature gate, replaced.
func predecessor(name string) (setting, bool) {
	for i := range table {
		if table[i].successor == name || table[i].gate == name {
			return table[i], true
		}
	}
	return setting{}, false
}

func (d setting) flag() string { return strings.ReplaceAll(d.name, "_", "-") }

func (d setting) variable() string { return "ETCD_" + strings.ToUpper(d.name) }

func (d setting) fileKey() []string { return strings.Split(cmp.Or(d.key, d.flag()), ".") }

func (d setting) inFile(r release) bool { return d.key != noKey && d.keyIn.has(r) }

func (d setting) defaultIn(r release) string {
	switch {
	case d.then.from != 0 && r >= d.then.from:
		return d.then.def
	case d.kind == kindBool:
		return cmp.Or(d.def, "false")
	}
	return d.def
}

func (d setting) exampleText() string {
	switch {
	case d.example != "":
		return d.example
	case d.kind == kindBool:
		return strconv.FormatBool(d.defaultIn(newest) != "true")
	}
	return row(d.successor).exampleText()
}

// Names returns the name of every attribute, sorted. The member's name is not
// among them: etcdform derives it.
func Names() []string {
	var names []string
	for _, def := range table {
		if def.name != "name" {
			names = append(names, def.name)
		}
	}
	slices.Sort(names)
	return names
}

// Example returns the value that the reference page shows for the setting: one
// that Decode accepts, if it accepts any, and that is not etcd's default.
func Example(name string) cty.Value {
	def := row(name)
	return def.toCty(def.exampleText())
}

// EnvConflict returns the setting that an ETCD_* variable stands for. From 3.4
// on, etcd exits when it is given both. Beyond Names, the answer may be "name",
// "config_file" or "version", whose variables etcd reads as well.
func EnvConflict(variable string) (setting string, ok bool) {
	suffix, ok := strings.CutPrefix(variable, "ETCD_")
	if !ok || suffix != strings.ToUpper(suffix) {
		return "", false
	}
	name := strings.ToLower(suffix)
	if def, ok := lookup(name); ok && def.kind != kindRefused || name == "config_file" || name == "version" {
		return name, true
	}
	return "", false
}

// IsSecret reports whether the setting's value must stay out of all output.
func IsSecret(name string) bool {
	def, _ := lookup(name)
	return def.secret
}

// urlPassword also finds a password that a URL parser would miss, because it has
// an unescaped character or stands in a list.
var urlPassword = regexp.MustCompile(`(?s)//[^/:]*:.*@`)

// hides reports whether a value must stay out of arguments and diffs: a secret,
// or a URL, such as a proxy's, with a password in it.
func (d setting) hides(text string) bool { return d.secret || urlPassword.MatchString(text) }
