// Package config turns HCL files into typed resources. Loading touches no host;
// Open binds what was loaded to hosts for one run.
package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/secret"
)

// Options say where the files and the variables come from.
type Options = lang.Options

// Error is a mistake in the files.
type Error struct {
	// Text has file, line and snippet for each diagnostic.
	Text        string
	Diagnostics hcl.Diagnostics
}

func (e *Error) Error() string { return e.Text }

// Config is a checked configuration.
type Config struct {
	options  Options
	files    *lang.Files
	warnings hcl.Diagnostics
	secrets  []string

	backend       backend
	hosts         map[string]*remote
	installations []*installation
	clusters      []*clusterBlock
	services      []*service
	certificates  []*certificate
	backups       []*backup
	keys          []*key
	prefixes      []*prefix
	claims        claims
	authBlocks    []*authBlock
	authGroups    []*authGroup
	// all holds every resource, in the order of evaluation.
	all []*resource
}

// Load reads, evaluates and checks the files.
func Load(o Options) (*Config, error) {
	kinds := blockKinds()
	types := make([]lang.BlockType, len(kinds))
	for i, k := range kinds {
		types[i] = k.BlockType
	}
	blocks, files, diags := lang.Load(o, types)
	c := &Config{options: o, files: files, hosts: map[string]*remote{}}
	for i, b := range blocks {
		r := &reader{block: b, config: c, diags: &diags}
		kinds[slices.IndexFunc(kinds, func(k blockKind) bool { return k.Name == b.Type })].decode(r)
		blocks[i] = nil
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

// Len is the number of resources.
func (c *Config) Len() int { return len(c.all) }
