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
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Options say where the files and the variables come from.
type Options = lang.Options

// HostLookup returns the name or address that ~/.ssh/config gives a host, without connecting.
type HostLookup func(*spec.Host) (hostName string, err error)

// remembered looks each host block up once.
func (lookUp HostLookup) remembered() HostLookup {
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
	// Incomplete is why not, and StoresLeftOut has the addresses of the stores that are missing for that reason.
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
	lookUp = lookUp.remembered()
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
	c := &Config{Options: o, lookUp: lookUp, partial: partial, Hosts: map[string]*spec.Host{}, authorityFiles: map[string]string{}}
	o.Partial = partial
	blocks, files, diags := lang.Load(o, newDeriver(o, lookUp).blockTypes())
	c.files, c.StoresLeftOut = files, files.Unexpanded(storeType)
	c.decode(blocks, &diags)
	for _, m := range c.Members() {
		m.Installations = c.InstallationsOn(m.Host)
	}
	if !diags.HasErrors() {
		diags = append(diags, c.check()...)
		diags = append(diags, c.checkCertificates()...)
		diags = append(diags, c.groupAuth()...)
		diags = append(diags, c.checkPlainText()...)
	}
	if err := c.conclude(diags); err != nil {
		return nil, err
	}
	return c, nil
}

// conclude returns the errors among diags, or else keeps the warnings.
func (c *Config) conclude(diags hcl.Diagnostics) error {
	diags = distinct(diags)
	if diags.HasErrors() {
		// The language does not know of c.secrets, such as a password in a URL.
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

// decoders has a function for each of schema.Blocks.
var decoders = map[string]func(*reader){
	"host":                         decodeHost,
	"backend":                      decodeBackend,
	"etcd_cluster":                 func(r *reader) { decodeCluster(r); r.noteAuthorityFiles() },
	"etcd_certificate":             decodeCertificate,
	"etcd_backup":                  decodeBackup,
	storeType:                      decodeStore,
	"etcd_key":                     decodeKey,
	"etcd_prefix":                  decodePrefix,
	"etcd_role":                    decodeRole,
	"etcd_user":                    decodeUser,
	"etcd_auth":                    decodeAuth,
	"etcd_installation":            decodeInstallation(""),
	"etcd_installation_binary":     decodeInstallation(providers.Binary),
	"etcd_installation_docker":     decodeInstallation(providers.Docker),
	"etcd_service":                 decodeService(""),
	"etcd_service_manager":         decodeService(""),
	"etcd_service_manager_systemd": decodeService(providers.Systemd),
	"etcd_service_manager_docker":  decodeService(providers.Docker),
}

// BlockTypes returns every type of top-level block.
func BlockTypes() (types []lang.BlockType) {
	for _, b := range schema.Blocks {
		types = append(types, b.Syntax())
	}
	return types
}

func (c *Config) decode(blocks []*lang.Block, diags *hcl.Diagnostics) {
	tables, optional := map[string]map[string]schema.Attribute{}, map[string]bool{}
	for _, b := range schema.Blocks {
		tables[b.Name], optional[b.Name] = b.Attributes(), b.Optional
	}
	var noPassword hcl.Diagnostics
	for i, b := range blocks {
		for _, a := range b.Attributes {
			if !a.Value.IsKnown() && b.Type != storeType && tables[b.Type][a.Name].Traits&schema.Secret != 0 {
				noPassword = append(noPassword, diagnostic(hcl.DiagWarning, a.Range, "Going on without "+a.Name,
					"It cannot be evaluated, as when a variable has no value. If etcd refuses the login, give the variable a value."))
			}
		}
		r := &reader{block: b, table: tables[b.Type], config: c, diags: diags}
		if c.partial && optional[b.Type] {
			r.decodeOrLeaveOut()
		} else {
			decoders[b.Type](r)
		}
		blocks[i] = nil // frees its values
	}
	if c.mayNeedPassword() {
		*diags = append(*diags, noPassword...)
	}
}

// mayNeedPassword is false if etcdform can log in to every member with a certificate from a generated CA.
func (c *Config) mayNeedPassword() bool {
	for _, block := range c.Clusters {
		for _, m := range block.Spec.Members {
			if !block.Spec.TLS.Enabled || m.Spec.Settings.Has("cert_file") {
				return true
			}
		}
	}
	return len(c.Services) > 0
}

// decodeOrLeaveOut takes an optional block out again if it has an error, or lacks an attribute that observing uses.
func (r *reader) decodeOrLeaveOut() {
	before := *r.config
	r.diags = new(hcl.Diagnostics)
	decoders[r.block.Type](r)
	unknown := func(a lang.Attribute) bool { return !a.Value.IsKnown() }
	lacks := slices.ContainsFunc(r.block.Attributes, func(a lang.Attribute) bool { return unknown(a) && r.table[a.Name].Traits&schema.Observed != 0 })
	isStore := r.block.Type == storeType
	// With the defaults in place of an unknown keep block, a push would delete too much.
	lacks = lacks || (isStore && slices.ContainsFunc(r.block.Blocks, func(b *lang.Block) bool { return slices.ContainsFunc(b.Attributes, unknown) }))
	if !r.diags.HasErrors() && !lacks {
		return
	}
	before.secrets = r.config.secrets
	if *r.config = before; isStore {
		r.config.StoresLeftOut = append(r.config.StoresLeftOut, r.block.Address)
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
