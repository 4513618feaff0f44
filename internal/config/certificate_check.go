package config

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
)

// A writtenFile is a file that an etcd_certificate writes, and that its removal deletes.
type writtenFile struct {
	by              *Certificate
	attribute, path string
	// chosen is false for a file with its default name.
	chosen bool
	at     hcl.Range
}

// A FilePlace is the key by which to find the blocks that may name one file. SameMachine decides among those.
type FilePlace struct{ address, path string }

// PlaceOf returns the place of a path on a host.
func (c *Config) PlaceOf(on, path string) FilePlace { return FilePlace{c.AddressOf(on), path} }

// noteAuthorityFiles stores the paths of the CA files that a cluster names.
func (r *reader) noteAuthorityFiles() {
	for _, b := range r.block.Blocks {
		for _, a := range b.Attributes {
			if b.Type != "tls" || !authorityAttribute.MatchString(a.Name) || !a.Value.IsKnown() || a.Value.Type() != cty.String {
				continue
			}
			r.config.authorityFiles[r.config.files.Resolve(b.Dir, a.Value.AsString())] = r.block.Address
		}
	}
}

var authorityAttribute = regexp.MustCompile(`ca_(cert|key)_file$`)

// checkCertificates refuses certificates that would overwrite each other or a cluster's files, or restart a member.
func (c *Config) checkCertificates() (diags hcl.Diagnostics) {
	byPlace, members := map[FilePlace][]writtenFile{}, c.Members()
	for _, cert := range c.Certificates {
		for _, f := range cert.written {
			place := c.PlaceOf(cert.Host, f.path)
			byPlace[place] = append(byPlace[place], f)
		}
	}
	for _, cert := range c.Certificates {
		neighbours := slices.DeleteFunc(slices.Clone(members), func(m *spec.Member) bool { return !c.SameMachine(m.Host, cert.Host) })
		for _, f := range cert.written {
			if d := cmp.Or(c.collision(f, byPlace), c.overwrite(f, neighbours)); d != nil {
				diags = append(diags, d)
				break
			}
		}
		for _, m := range neighbours {
			if unit := m.Unit() + ".service"; slices.Contains(cert.Reload, unit) {
				diags = append(diags, diagnostic(hcl.DiagError, cert.Range, "reload names a member",
					"%s runs the member %s, and would be restarted with no check of the quorum. "+
						"etcd reads a new certificate by itself: take the unit out of reload.", unit, m.Name))
			}
		}
	}
	return diags
}

// collision compares a file with those before it at the same path, and with all that are where it needs a directory.
func (c *Config) collision(f writtenFile, byPlace map[FilePlace][]writtenFile) *hcl.Diagnostic {
	for _, other := range byPlace[c.PlaceOf(f.by.Host, f.path)] {
		if other == f {
			break
		}
		sameCA := f.attribute == "ca_file" && other.attribute == "ca_file" && f.by.Cluster == other.by.Cluster && f.by.Owner == other.by.Owner
		switch {
		case sameCA || !c.SameMachine(f.by.Host, other.by.Host):
		case f.by != other.by && f.by.Files == other.by.Files && !f.chosen:
			return diagnostic(hcl.DiagError, f.at, "Two certificates share a directory",
				"%s writes the same files. Give each a directory of its own, or its own cert_file and key_file.", other.by.Address)
		default:
			return diagnostic(hcl.DiagError, f.at, "Two files share a path",
				"%s of %s and %s of %s are both %s. Give each a path of its own. Only ca_file can be shared, for one cluster and owner.",
				f.attribute, f.by.Address, other.attribute, other.by.Address, f.path)
		}
	}
	for dir := path.Dir(f.path); dir != path.Dir(dir); dir = path.Dir(dir) {
		for _, other := range byPlace[c.PlaceOf(f.by.Host, dir)] {
			if c.SameMachine(f.by.Host, other.by.Host) {
				return diagnostic(hcl.DiagError, f.at, "A file is in place of a directory",
					"%s of %s is inside %s, which is %s of %s.", f.attribute, f.by.Address, dir, other.attribute, other.by.Address)
			}
		}
	}
	return nil
}

// overwrite refuses a chosen path that holds a cluster's CA or a member's file.
func (c *Config) overwrite(f writtenFile, neighbours []*spec.Member) *hcl.Diagnostic {
	if !f.chosen {
		return nil
	}
	taken := func(by string) *hcl.Diagnostic {
		return diagnostic(hcl.DiagError, f.at, "This path is in use",
			"%s belongs to %s, and the certificate would overwrite it, or delete it when it is removed. Choose another path.", f.path, by)
	}
	if cluster := c.authorityFiles[f.path]; cluster != "" && f.by.Host == "" {
		return taken("the CA of " + cluster)
	}
	for _, m := range neighbours {
		// An etcd_service may take its certificate from this block.
		supplied := m.Cluster != "" && slices.ContainsFunc(m.Settings.Set(), func(name string) bool {
			return strings.HasSuffix(name, "_file") && m.Settings.Text(name) == f.path
		})
		if supplied || f.path == m.ConfigFile || host.Within(f.path, host.Layout{}.Member(m.Name)) {
			return taken("the member " + m.Name)
		}
	}
	return nil
}
