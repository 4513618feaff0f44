package config

import (
	"cmp"
	"net/netip"
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers/docker"
)

// checkConflicts refuses members of one host that would use the same name, file, directory or port.
func (c *Config) checkConflicts() (diags hcl.Diagnostics) {
	var members []hostedMember
	for _, s := range c.Services {
		members = append(members, hostedMember{address: s.Address, spec: &s.Spec, runs: s.Runs(), exists: s.Action != spec.ActionDelete})
	}
	for _, block := range c.Clusters {
		for _, m := range block.Spec.Members {
			own := m.Spec
			own.Settings = m.Settings(block.Spec.TLS.Goal(), host.Layout{})
			members = append(members, hostedMember{address: "member " + own.Name + " of " + block.Address, spec: &own, runs: true, exists: true})
		}
	}
	// Comparing every pair would take quadratic time, so a member is compared with the first user of each thing that it needs.
	firstUser := map[hostUse]int{}
	for i, m := range members {
		uses := m.uses()
		var rivals []int
		for _, use := range uses.needsFree {
			if rival, used := firstUser[use]; used {
				rivals = append(rivals, rival)
			}
		}
		slices.Sort(rivals)
		for _, rival := range slices.Compact(rivals) {
			diags = append(diags, m.conflicts(members[rival])...)
		}
		for _, use := range uses.takes {
			if _, used := firstUser[use]; !used {
				firstUser[use] = i
			}
		}
	}
	return diags
}

// A hostUse is something on a host that a member uses.
type hostUse struct {
	host string
	kind useKind
	name string
	port int
}

type useKind int

const (
	usesName useKind = iota
	usesUnit
	usesConfigFile
	usesDirectory
	usesSubdirectory // some directory inside the named one
	usesAddress
	usesAllAddresses
	usesSomeAddress
)

// hostUses are what a member takes, and what no other member may have taken.
type hostUses struct{ takes, needsFree []hostUse }

func (m hostedMember) uses() (u hostUses) {
	take := func(kind useKind, name string, port int) {
		u.takes = append(u.takes, hostUse{m.spec.Host, kind, name, port})
	}
	need := func(kind useKind, name string, port int) {
		u.needsFree = append(u.needsFree, hostUse{m.spec.Host, kind, name, port})
	}
	own := func(kind useKind, name string, port int) {
		take(kind, name, port)
		need(kind, name, port)
	}
	own(usesName, m.spec.Name, 0)
	if !m.exists {
		return u
	}
	own(usesUnit, m.spec.Unit(), 0)
	if m.spec.ConfigFile != "" {
		own(usesConfigFile, m.spec.ConfigFile, 0)
	}
	for _, directory := range m.directories() {
		dir := path.Clean(directory.path)
		own(usesDirectory, dir, 0)
		need(usesSubdirectory, dir, 0)
		for dir != path.Dir(dir) {
			dir = path.Dir(dir)
			take(usesSubdirectory, dir, 0)
			need(usesDirectory, dir, 0)
		}
	}
	if !m.runs {
		return u
	}
	for _, l := range m.listeners() {
		take(usesSomeAddress, "", l.Port)
		if l.IP.IsUnspecified() {
			take(usesAllAddresses, "", l.Port)
			need(usesSomeAddress, "", l.Port)
		} else {
			own(usesAddress, l.IP.String(), l.Port)
			need(usesAllAddresses, "", l.Port)
		}
	}
	return u
}

// hostedMember is a member with the names, directories and ports that it uses on its host.
type hostedMember struct {
	address      string
	spec         *spec.Member
	runs, exists bool
}

func (m hostedMember) at(setting string) hcl.Range {
	if at := m.spec.Settings.Range(setting); at != nil {
		return *at
	}
	return m.spec.Range
}

// memberDirectory is a directory, and the setting that names it.
type memberDirectory struct{ setting, path string }

func (m hostedMember) directories() []memberDirectory {
	s := m.spec
	dirs := []memberDirectory{{"data_dir", cmp.Or(s.HostDataPath, s.Settings.Text("data_dir"), host.Layout{}.Data(s.Name))}}
	if s.Settings.Has("wal_dir") {
		dirs = append(dirs, memberDirectory{"wal_dir", s.Settings.Text("wal_dir")})
	}
	return dirs
}

func (m hostedMember) conflicts(other hostedMember) (diags hcl.Diagnostics) {
	conflict := func(setting, summary, format string, args ...any) {
		diags = append(diags, diagnostic(hcl.DiagError, m.at(setting), summary, "%s and %s (%s) "+format,
			append([]any{m.address, other.address, other.spec.Range}, args...)...))
	}
	switch {
	case m.spec.Name == other.spec.Name:
		conflict("", "Duplicate member", "are both the member %s of one host.", m.spec.Name)
		return diags
	case !m.exists || !other.exists:
		return nil
	case m.spec.Unit() == other.spec.Unit():
		conflict("", "Two members share a unit", "are both run as %s on one host.", m.spec.Unit())
	case m.spec.ConfigFile != "" && m.spec.ConfigFile == other.spec.ConfigFile:
		conflict("", "Two members share a config_file", "both write %s.", m.spec.ConfigFile)
	}
	for _, dir := range m.directories() {
		for _, theirs := range other.directories() {
			if host.Within(dir.path, theirs.path) || host.Within(theirs.path, dir.path) {
				conflict(dir.setting, "Two members share a data directory",
					"use %s and %s. Give each member a directory of its own.", dir.path, theirs.path)
			}
		}
	}
	if !m.runs || !other.runs {
		return diags
	}
	for _, l := range m.listeners() {
		if slices.ContainsFunc(other.listeners(), l.Overlaps) {
			conflict(l.Setting, "Two members share a port", "both listen on port %d. Give each its own %s.", l.Port, l.Setting)
		}
	}
	return diags
}

// listeners are the addresses that the member takes on its host.
func (m hostedMember) listeners() (all []spec.Listener) {
	if cmp.Or(m.spec.Container.NetworkMode, "host") == "host" {
		return spec.Listeners(m.spec.Settings)
	}
	for _, port := range docker.HostPorts(m.spec.Container.Ports) {
		all = append(all, spec.Listener{Setting: "port", IP: netip.IPv4Unspecified(), Port: port})
	}
	return all
}
