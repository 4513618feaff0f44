// Package config turns HCL files into checked blocks. It touches no host.
package config

import (
	"errors"
	"io/fs"
	"path/filepath"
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

// cached looks each host block up once.
func (lookUp HostLookup) cached() HostLookup {
	known := map[string]string{}
	return func(h *spec.Host) (hostName string, err error) {
		if hostName = known[h.Name]; hostName == "" {
			hostName, err = lookUp(h)
		}
		if err == nil {
			known[h.Name] = hostName
		}
		return hostName, err
	}
}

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
	// Incomplete is the error of the full load. StoresLeftOut has the addresses of the stores that a partial load lacks.
	Incomplete    error
	StoresLeftOut []string

	Backend       Backend
	Hosts         map[string]*spec.Host
	Installations []*Installation
	Clusters      []*Cluster
	Services      []*Service
	Certificates  []*Certificate
	Backups       []*Backup
	Stores        []*Store
	Keys          []*Key
	Prefixes      []*Prefix
	claims        claims
	index         index
	// These two are filled while the blocks are decoded.
	clusterByAddress, clusterByName map[string]*Cluster
	// authorityFiles has, for each file of this machine that holds an operator's CA, the address of its cluster.
	authorityFiles map[string]string
	AuthBlocks     []*AuthBlock
	AuthGroups     []*AuthGroup
	// Blocks holds every resource, in the order of evaluation.
	Blocks []*Block
}

// Load reads, evaluates and checks the files. With Options.Partial the result is only for observing: if the files
// cannot be loaded in full, it goes without the blocks and attributes that observing does not use.
func Load(o Options, lookUp HostLookup) (*Config, error) {
	lookUp = lookUp.cached()
	if o.OutputsOnly {
		return loadOutputs(o, lookUp)
	}
	if o.Partial && len(o.Paths) == 0 {
		// An import needs no files.
		return &Config{Options: o, lookUp: lookUp, partial: true, files: lang.NewFiles(o), Hosts: map[string]*spec.Host{}}, nil
	}
	c, err := load(o, lookUp, false)
	if err != nil && o.Partial {
		// The first error names the cause, such as a variable without a value.
		if partial, again := load(o, lookUp, true); again == nil {
			partial.Incomplete = err
			return partial, nil
		}
	}
	return c, err
}

func load(o Options, lookUp HostLookup, partial bool) (*Config, error) {
	c := &Config{
		Options: o, lookUp: lookUp, partial: partial, Hosts: map[string]*spec.Host{}, authorityFiles: map[string]string{},
		clusterByAddress: map[string]*Cluster{}, clusterByName: map[string]*Cluster{},
	}
	o.Partial = partial
	blocks, files, diags := lang.Load(o, newDeriver(o, lookUp).blockTypes())
	c.files, c.StoresLeftOut = files, files.Unexpanded(storeType)
	c.decode(blocks, &diags)
	c.index = newIndex(c)
	for _, m := range c.Members() {
		m.Installations = c.InstallationsOn(m.Host)
	}
	if !diags.HasErrors() {
		diags = append(diags, c.check()...)
		diags = append(diags, c.checkCertificates()...)
		diags = append(diags, c.groupAuth()...)
		diags = append(diags, c.checkPlainText()...)
	}
	if err := c.keepWarnings(diags); err != nil {
		return nil, err
	}
	return c, nil
}

// keepWarnings stores the warnings among diags. If there are errors, it returns all of diags as one error.
func (c *Config) keepWarnings(diags hcl.Diagnostics) error {
	diags = distinct(diags)
	// The language does not know of c.secrets, such as a password in a URL. Callers get the details without rendering, too.
	if len(diags) > 0 {
		filter := secret.NewDiagnosticFilter(c.Secrets())
		for _, d := range diags {
			d.Detail = filter.Text(d.Detail)
		}
	}
	if diags.HasErrors() {
		return &Error{Text: secret.NewFilter(c.secrets).Text(c.files.Render(diags)), Diagnostics: diags}
	}
	c.warnings = diags
	return nil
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

// Dir is where the configuration is: the directory of its first file, in
// whatever order they were given.
func (c *Config) Dir() string { return filepath.Dir(slices.Min(c.files.Names())) }

// FileNames are sorted, and relative to Dir.
func (c *Config) FileNames() (names []string) {
	for _, name := range c.files.Names() {
		if relative, err := filepath.Rel(c.Dir(), name); err == nil {
			names = append(names, relative)
		}
	}
	slices.Sort(names)
	return names
}

// OtherFile returns one of the names that exists in Dir and is not part of the configuration, or "".
func (c *Config) OtherFile(names []string) string {
	own := c.FileNames()
	for _, name := range names {
		if slices.Contains(own, name) {
			continue
		}
		if _, err := c.files.ReadFile(c.Dir(), "./"+name); !errors.Is(err, fs.ErrNotExist) {
			return name
		}
	}
	return ""
}
