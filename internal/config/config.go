// Package config turns HCL files into checked blocks. It touches no host.
package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/internal/spec"
)

// Options say where the files and the variables come from.
type Options = lang.Options

// HostLookup returns the name or address that ~/.ssh/config gives a host, without connecting.
type HostLookup func(*spec.Host) (hostName string, err error)

// Error is a mistake in the files.
type Error struct {
	// Text has file, line and snippet for each diagnostic.
	Text        string
	Diagnostics hcl.Diagnostics
}

func (e *Error) Error() string { return e.Text }

// Config is a checked configuration.
type Config struct {
	Options  Options
	lookUp   HostLookup
	files    *lang.Files
	warnings hcl.Diagnostics
	secrets  []string
	// partial says that the files could not be loaded in full.
	partial bool

	Backend       Backend
	Hosts         map[string]*spec.Host
	Installations []*Installation
	Clusters      []*Cluster
	Services      []*Service
	Certificates  []*Certificate
	Backups       []*Backup
	Keys          []*Key
	Prefixes      []*Prefix
	claims        claims
	AuthBlocks    []*AuthBlock
	AuthGroups    []*AuthGroup
	// Blocks holds every resource, in the order of evaluation.
	Blocks []*Block
}

// Load reads, evaluates and checks the files. With Options.Partial the result is only for observing: if the files
// cannot be loaded in full, it goes without the blocks and attributes that observing does not use.
func Load(o Options, lookUp HostLookup) (*Config, error) {
	c, err := load(o, lookUp, false)
	if err != nil && o.Partial {
		// The first error names the cause, such as a variable without a value.
		if partial, again := load(o, lookUp, true); again == nil {
			return partial, nil
		}
	}
	return c, err
}

func load(o Options, lookUp HostLookup, partial bool) (*Config, error) {
	c := &Config{Options: o, lookUp: lookUp, partial: partial, Hosts: map[string]*spec.Host{}}
	o.Partial = partial
	blocks, files, diags := lang.Load(o, BlockTypes())
	c.files = files
	c.decode(blocks, &diags)
	for _, m := range c.Members() {
		m.Installations = c.InstallationsOn(m.Host)
	}
	if !diags.HasErrors() {
		diags = append(diags, c.check()...)
		diags = append(diags, c.groupAuth()...)
		diags = append(diags, c.checkPlainText()...)
	}
	diags = distinct(diags)
	if diags.HasErrors() {
		// The language does not know of c.secrets, such as a password in a URL.
		return nil, &Error{Text: secret.NewFilter(c.secrets).Text(files.Render(diags)), Diagnostics: diags}
	}
	c.warnings = diags
	return c, nil
}

// distinct drops the repeats that the instances of one block cause.
func distinct(diags hcl.Diagnostics) hcl.Diagnostics {
	type identity struct {
		summary string
		at      hcl.Range
	}
	seen := map[identity]bool{}
	return slices.DeleteFunc(diags, func(d *hcl.Diagnostic) bool {
		if d.Subject == nil {
			return false
		}
		id := identity{d.Summary, *d.Subject}
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}

// Warnings returns the rendered warnings, or "".
func (c *Config) Warnings() string {
	if len(c.warnings) == 0 {
		return ""
	}
	return c.files.Render(c.warnings)
}

// Secrets returns every text that must stay out of all output.
func (c *Config) Secrets() []string { return append(c.files.Secrets(), c.secrets...) }

// WithoutSecrets returns a function that empties any text with a secret in it.
func (c *Config) WithoutSecrets() func(string) string {
	var pairs []string
	for _, secret := range c.Secrets() {
		if secret != "" {
			pairs = append(pairs, secret, "")
		}
	}
	eraser := strings.NewReplacer(pairs...)
	return func(text string) string {
		if eraser.Replace(text) != text {
			return ""
		}
		return text
	}
}
