package config

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/resources"
)

// check finds the mistakes that lie between blocks.
func (c *Config) check() (diags hcl.Diagnostics) {
	var tenants []tenant
	for _, s := range c.services {
		tenants = append(tenants, tenant{s.Address, s.on, &s.spec, s.runs(), s.action != resources.ActionDelete})
		diags = append(diags, c.checkDeclaredVersion(s)...)
	}
	for _, block := range c.clusters {
		for _, m := range block.members {
			spec := m.Spec
			spec.Settings = m.Settings(block.tls.Enabled, host.Layout{})
			tenants = append(tenants, tenant{"member " + spec.Name + " of " + block.Address, m.on, &spec, true, true})
		}
	}
	for i, t := range tenants {
		for _, earlier := range tenants[:i] {
			if earlier.on == t.on {
				diags = append(diags, t.clashes(earlier)...)
			}
		}
	}
	return slices.Concat(diags, c.checkForced(), c.checkKeys(), c.claimKeys(), c.checkBackend())
}

// checkForced refuses to make several clusters out of one.
func (c *Config) checkForced() (diags hcl.Diagnostics) {
	for _, group := range groupServices(c.services) {
		forced := slices.DeleteFunc(group, func(s *service) bool { return !s.spec.Settings.Bool("force_new_cluster") })
		if len(forced) > 1 {
			diags = append(diags, diagnostic(hcl.DiagError, *forced[1].spec.Settings.Range("force_new_cluster"), "Several members are forced",
				"%s and %s belong to one cluster, and each would become a cluster of its own. Force only the member with the newest data.", forced[0].Address, forced[1].Address))
		}
	}
	return diags
}

// tenant is a member as far as it takes up its host.
type tenant struct {
	address, on  string
	spec         *member.Spec
	runs, exists bool
}

func (t tenant) at(setting string) hcl.Range {
	if at := t.spec.Settings.Range(setting); at != nil {
		return *at
	}
	return t.spec.Range
}

// directories returns the member's, by the setting that names them.
func (t tenant) directories() [][2]string {
	s := t.spec
	dirs := [][2]string{{"data_dir", cmp.Or(s.HostDataPath, s.Settings.Text("data_dir"), host.Layout{}.Data(s.Name))}}
	if s.Settings.Has("wal_dir") {
		dirs = append(dirs, [2]string{"wal_dir", s.Settings.Text("wal_dir")})
	}
	return dirs
}

func (t tenant) clashes(other tenant) (diags hcl.Diagnostics) {
	clash := func(setting, summary, format string, args ...any) {
		diags = append(diags, diagnostic(hcl.DiagError, t.at(setting), summary, "%s and %s (%s) "+format,
			append([]any{t.address, other.address, other.spec.Range}, args...)...))
	}
	switch {
	case t.spec.Name == other.spec.Name:
		clash("", "Duplicate member", "are both the member %s of one host.", t.spec.Name)
		return diags
	case !t.exists || !other.exists:
		return nil
	case t.spec.Unit() == other.spec.Unit():
		clash("", "Two members share a unit", "are both run as %s on one host.", t.spec.Unit())
	case t.spec.ConfigFile != "" && t.spec.ConfigFile == other.spec.ConfigFile:
		clash("", "Two members share a config_file", "both write %s.", t.spec.ConfigFile)
	}
	for _, dir := range t.directories() {
		for _, theirs := range other.directories() {
			if host.Within(dir[1], theirs[1]) || host.Within(theirs[1], dir[1]) {
				clash(dir[0], "Two members share a data directory", "use %s and %s. Give each member a directory of its own.", dir[1], theirs[1])
			}
		}
	}
	if !t.runs || !other.runs {
		return diags
	}
	for _, l := range t.listeners() {
		if slices.ContainsFunc(other.listeners(), l.Overlaps) {
			clash(l.Setting, "Two members share a port", "both listen on port %d. Give each its own %s.", l.Port, l.Setting)
		}
	}
	return diags
}

// listeners are the addresses that the member takes on its host.
func (t tenant) listeners() (all []member.Listener) {
	if cmp.Or(t.spec.Container.NetworkMode, "host") == "host" {
		return member.Listeners(t.spec.Settings)
	}
	for _, port := range docker.HostPorts(t.spec.Container.Ports) {
		all = append(all, member.Listener{Setting: "port", IP: netip.IPv4Unspecified(), Port: port})
	}
	return all
}

// declaredFor returns the installations that the files create on a host.
func (c *Config) declaredFor(on string) (declared []member.Declared) {
	for _, i := range c.installations {
		if i.on == on && !i.delete {
			declared = append(declared, i.Declared)
		}
	}
	return declared
}

// checkDeclaredVersion renders a service for the version of its host's
// installation, so that validate knows what a plan would.
func (c *Config) checkDeclaredVersion(s *service) hcl.Diagnostics {
	own, declared := s.spec.Installation, c.declaredFor(s.on)
	if own != (providers.Installation{}) || s.spec.Program != "" || len(declared) != 1 || declared[0].Version == nil {
		return nil
	}
	_, diags := s.spec.Settings.Render(*declared[0].Version, s.spec.ConfigFile != "")
	diags = slices.DeleteFunc(diags, func(d *hcl.Diagnostic) bool { return d.Severity != hcl.DiagError })
	for _, d := range diags {
		d.Subject = cmp.Or(d.Subject, &s.at)
	}
	return diags
}

// checkKeys refuses two blocks that would undo each other, unless depends_on
// makes that a sequence.
func (c *Config) checkKeys() (diags hcl.Diagnostics) {
	type place struct{ cluster, on, urls, key string }
	seen := make(map[place]*key, len(c.keys))
	for _, k := range c.keys {
		if k.Action == "watch" {
			continue
		}
		p := place{k.connection.cluster, k.connection.on, k.connection.urls, k.Key.Key}
		if other := seen[p]; other != nil && !slices.Contains(k.Needs, other.Base) {
			diags = append(diags, diagnostic(hcl.DiagError, k.at, "Duplicate key", "%s and %s (%s) manage the same key.", k.Address, other.Address, other.at))
		}
		seen[p] = k
	}
	return diags
}
