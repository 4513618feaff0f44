package config

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// check finds the mistakes that lie between blocks.
func (c *Config) check() (diags hcl.Diagnostics) {
	for _, s := range c.Services {
		diags = append(diags, c.checkDeclaredVersion(s)...)
	}
	return slices.Concat(diags, c.checkConflicts(), c.checkForced(), c.checkKeys(), c.claimKeys(), c.checkBackend())
}

// checkForced refuses to make several clusters out of one.
func (c *Config) checkForced() (diags hcl.Diagnostics) {
	for _, group := range GroupServices(c.Services) {
		forced := slices.DeleteFunc(group, func(s *Service) bool { return !s.Spec.Settings.Bool("force_new_cluster") })
		if len(forced) > 1 {
			diags = append(diags, diagnostic(hcl.DiagError, *forced[1].Spec.Settings.Range("force_new_cluster"), "Several members are forced",
				"%s and %s belong to one cluster, and each would become a cluster of its own. Force only the member with the newest data.",
				forced[0].Address, forced[1].Address))
		}
	}
	return diags
}

// checkDeclaredVersion renders a service for the version of its host's
// installation, so that validate knows what a plan would.
func (c *Config) checkDeclaredVersion(s *Service) hcl.Diagnostics {
	own, declared := s.Spec.Installation, s.Spec.Installations
	if own != (providers.Installation{}) || s.Spec.Program != "" || len(declared) != 1 || declared[0].Version == nil {
		return nil
	}
	_, diags := s.Spec.Settings.Render(*declared[0].Version, s.Spec.ConfigFile != "")
	diags = slices.DeleteFunc(diags, func(d *hcl.Diagnostic) bool { return d.Severity != hcl.DiagError })
	for _, d := range diags {
		d.Subject = cmp.Or(d.Subject, &s.Range)
	}
	return diags
}

// checkKeys refuses two blocks that would undo each other, unless depends_on
// makes that a sequence.
func (c *Config) checkKeys() (diags hcl.Diagnostics) {
	type place struct{ cluster, on, urls, key string }
	seen := make(map[place]*Key, len(c.Keys))
	for _, k := range c.Keys {
		if k.Spec.Action == spec.KeyWatch {
			continue
		}
		p := place{k.Connection.Cluster, k.Connection.Host, k.Connection.URLs, k.Spec.Key}
		if other := seen[p]; other != nil && !slices.Contains(k.Needs, other.Base) {
			diags = append(diags, diagnostic(hcl.DiagError, k.Range, "Duplicate key",
				"%s and %s (%s) manage the same key.", k.Spec.Address, other.Spec.Address, other.Range))
		}
		seen[p] = k
	}
	return diags
}
