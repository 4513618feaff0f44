package config

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/docker"
)

// check finds the mistakes that lie between blocks.
func (c *Config) check() (diags hcl.Diagnostics) {
	var members []hostedMember
	for _, s := range c.Services {
		members = append(members, hostedMember{s.Address, s.Host, &s.Spec, s.Runs(), s.Action != spec.ActionDelete})
		diags = append(diags, c.checkDeclaredVersion(s)...)
	}
	for _, block := range c.Clusters {
		for _, m := range block.Spec.Members {
			own := m.Spec
			own.Settings = m.Settings(block.Spec.TLS.Goal(), host.Layout{})
			members = append(members, hostedMember{"member " + own.Name + " of " + block.Address, m.Spec.Host, &own, true, true})
		}
	}
	for i, t := range members {
		for _, earlier := range members[:i] {
			if earlier.on == t.on {
				diags = append(diags, t.conflicts(earlier)...)
			}
		}
	}
	return slices.Concat(diags, c.checkForced(), c.checkKeys(), c.claimKeys(), c.checkBackend())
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

// hostedMember is a member with the names, directories and ports that it uses on its host.
type hostedMember struct {
	address, on  string
	spec         *spec.Member
	runs, exists bool
}

func (t hostedMember) at(setting string) hcl.Range {
	if at := t.spec.Settings.Range(setting); at != nil {
		return *at
	}
	return t.spec.Range
}

// directories returns the member's directories, by the setting that names them.
func (t hostedMember) directories() [][2]string {
	s := t.spec
	dirs := [][2]string{{"data_dir", cmp.Or(s.HostDataPath, s.Settings.Text("data_dir"), host.Layout{}.Data(s.Name))}}
	if s.Settings.Has("wal_dir") {
		dirs = append(dirs, [2]string{"wal_dir", s.Settings.Text("wal_dir")})
	}
	return dirs
}

func (t hostedMember) conflicts(other hostedMember) (diags hcl.Diagnostics) {
	conflict := func(setting, summary, format string, args ...any) {
		diags = append(diags, diagnostic(hcl.DiagError, t.at(setting), summary, "%s and %s (%s) "+format,
			append([]any{t.address, other.address, other.spec.Range}, args...)...))
	}
	switch {
	case t.spec.Name == other.spec.Name:
		conflict("", "Duplicate member", "are both the member %s of one host.", t.spec.Name)
		return diags
	case !t.exists || !other.exists:
		return nil
	case t.spec.Unit() == other.spec.Unit():
		conflict("", "Two members share a unit", "are both run as %s on one host.", t.spec.Unit())
	case t.spec.ConfigFile != "" && t.spec.ConfigFile == other.spec.ConfigFile:
		conflict("", "Two members share a config_file", "both write %s.", t.spec.ConfigFile)
	}
	for _, dir := range t.directories() {
		for _, theirs := range other.directories() {
			if host.Within(dir[1], theirs[1]) || host.Within(theirs[1], dir[1]) {
				conflict(dir[0], "Two members share a data directory",
					"use %s and %s. Give each member a directory of its own.", dir[1], theirs[1])
			}
		}
	}
	if !t.runs || !other.runs {
		return diags
	}
	for _, l := range t.listeners() {
		if slices.ContainsFunc(other.listeners(), l.Overlaps) {
			conflict(l.Setting, "Two members share a port", "both listen on port %d. Give each its own %s.", l.Port, l.Setting)
		}
	}
	return diags
}

// listeners are the addresses that the member takes on its host.
func (t hostedMember) listeners() (all []spec.Listener) {
	if cmp.Or(t.spec.Container.NetworkMode, "host") == "host" {
		return spec.Listeners(t.spec.Settings)
	}
	for _, port := range docker.HostPorts(t.spec.Container.Ports) {
		all = append(all, spec.Listener{Setting: "port", IP: netip.IPv4Unspecified(), Port: port})
	}
	return all
}

// InstallationsOn returns the installations that the files create on a host.
func (c *Config) InstallationsOn(on string) (declared []spec.Installation) {
	for _, i := range c.Installations {
		if i.Host == on && !i.Delete {
			declared = append(declared, i.Spec)
		}
	}
	return declared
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
