package config

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/providers"
)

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
		t := b.Syntax()
		t.Passive = b.Name == "host"
		types = append(types, t)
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
		r.warnOfPasswordsFromFiles()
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
	if !r.diags.HasErrors() && !r.lacksNeededValue() {
		return
	}
	before.secrets = r.config.secrets
	*r.config = before
	if r.block.Type == storeType {
		r.config.StoresLeftOut = append(r.config.StoresLeftOut, r.block.Address)
	}
}

// lacksNeededValue reports whether a partial load could not evaluate something that the block cannot go without.
func (r *reader) lacksNeededValue() bool {
	for _, a := range r.block.Attributes {
		if !a.Value.IsKnown() && r.table[a.Name].Traits&schema.Observed != 0 {
			return true
		}
	}
	if r.block.Type != storeType {
		return false
	}
	// With the defaults in place of an unknown keep block, a push would delete too much.
	for _, nested := range r.block.Blocks {
		if slices.ContainsFunc(nested.Attributes, func(a lang.Attribute) bool { return !a.Value.IsKnown() }) {
			return true
		}
	}
	return false
}
