package binary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

const idLength = 12

// An installation is one VERSION-DIGEST directory, as its manifest tells.
type installation struct {
	dir     string
	version semver.Version
	// files is nil when the manifest is lost.
	files   files
	origins []release.Origin
	// names stands in for files when the manifest is lost.
	names []string
	// made is the outermost directory that etcdform created for the install_dir, if that is not the default.
	made string
}

// parseDir accepts only names that etcdform gives.
func parseDir(dir string) (installation, bool) {
	name := path.Base(dir)
	cut := len(name) - idLength - 1
	if cut < 0 || name[cut] != '-' || strings.Trim(name[cut+1:], "0123456789abcdef") != "" {
		return installation{}, false
	}
	version, err := semver.NewVersion(name[:cut])
	if err != nil {
		return installation{}, false
	}
	return installation{dir: dir, version: *version}, true
}

func (in installation) program() string { return path.Join(in.dir, release.Server) }

func (in installation) etcd() providers.Etcd {
	return providers.Etcd{Version: in.version, Program: in.program(), Digest: in.files[release.Server].SHA256}
}

func (in installation) provides(program string) bool {
	_, ok := in.files[program]
	return ok || slices.Contains(in.names, program)
}

// namedAfter reports whether the directory was made for exactly these files.
func (in installation) namedAfter(f files) bool { return strings.HasSuffix(in.dir, "-"+f.id()) }

// An inventory is all that etcdform has installed in one install_dir.
type inventory struct {
	facts host.Facts
	dir   string
	// all has the highest version first.
	all []installation
	// leftovers are staging directories.
	leftovers []string
}

func (i *Installer) list(ctx context.Context, installDir string) (inventory, error) {
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return inventory{}, err
	}
	inv := inventory{facts: facts, dir: InstallDir(facts.Layout, installDir)}
	i.seeInstallDir(inv.dir)
	names, err := i.host.ReadDir(ctx, inv.dir)
	if errors.Is(err, syscall.ENOTDIR) {
		return inv, change.Refuse("cannot install etcd in %s on %s: that path, or one above it, is a file. Set install_dir to a directory",
			inv.dir, i.host.Name())
	} else if err != nil {
		return inv, host.UnlessAbsent(err)
	}
	for _, name := range names {
		dir := path.Join(inv.dir, name)
		if isStaging(name, inv.isDefault()) {
			inv.leftovers = append(inv.leftovers, dir)
		} else if in, ok := parseDir(dir); ok && (inv.isDefault() || in.version.Major == 3) {
			inv.all = append(inv.all, in)
		}
	}
	slices.SortFunc(inv.all, highestFirst)
	inv.all, err = parallel.TryMap(inv.all, func(in installation) (installation, error) {
		err := i.readManifest(ctx, &in)
		if err == nil && in.files == nil {
			in.names, err = i.host.ReadDir(ctx, in.dir)
		}
		// A stray file of such a name must not keep other versions from working.
		if errors.Is(err, syscall.ENOTDIR) {
			return in, nil
		}
		return in, host.UnlessAbsent(err)
	})
	if !inv.isDefault() {
		inv.all = slices.DeleteFunc(inv.all, func(in installation) bool { return !in.isEtcd() })
	}
	return inv, err
}

// isDefault is true of the one directory that etcdform has to itself.
func (inv inventory) isDefault() bool { return inv.dir == inv.facts.Layout.Installs() }

func highestFirst(a, b installation) int {
	return cmp.Or(b.version.Compare(a.version), strings.Compare(a.dir, b.dir))
}

func (inv inventory) platform() release.Platform {
	return release.Platform{OS: inv.facts.OS, Arch: inv.facts.Arch}
}

// at returns the installation that a directory is, or would be.
func (inv inventory) at(dir string) (installation, bool) {
	if n := slices.IndexFunc(inv.all, func(in installation) bool { return in.dir == dir }); n >= 0 {
		return inv.all[n], true
	}
	in, ok := parseDir(dir)
	return in, ok && path.Dir(dir) == inv.dir
}

// home returns the installation that a bundle belongs in.
func (inv inventory) home(b *release.Bundle) installation {
	in, _ := inv.at(path.Join(inv.dir, b.Version.String()+"-"+filesOf(b).id()))
	return in
}

// with returns all installations as they will be once one is added or repaired, among those of other directories.
func (inv inventory) with(added installation, others ...installation) []installation {
	all := append(append(without(inv.all, added.dir), added), others...)
	slices.SortFunc(all, highestFirst)
	return all
}

func without(all []installation, dir string) []installation {
	return slices.DeleteFunc(slices.Clone(all), func(in installation) bool { return in.dir == dir })
}

const (
	manifestName   = "manifest.json"
	manifestFormat = 1
)

// A manifest lets a run see that an installation is intact without its archive.
type manifest struct {
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Origins are several when the same programs were asked for in several ways.
	Origins []release.Origin `json:"origins"`
	Files   files            `json:"files"`
	Made    string           `json:"made,omitempty"`
}

// files are an installation's programs, by name.
type files map[string]file

// A file has either a digest or a link.
type file struct {
	SHA256 string `json:"sha256,omitempty"`
	Link   string `json:"link,omitempty"`
	// Stamp is the host's, from when the file was known to have that digest.
	Stamp string `json:"stamp,omitempty"`
}

func (f file) same(other file) bool { return f.SHA256 == other.SHA256 && f.Link == other.Link }

func filesOf(b *release.Bundle) files {
	all := files{}
	for _, f := range b.Files {
		if f.IsLink() {
			all[f.Name] = file{Link: release.Server}
		} else {
			all[f.Name] = file{SHA256: f.Digest}
		}
	}
	return all
}

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

// id is the DIGEST in a directory's name. It covers every program, so that the
// name alone can vouch for a directory that has lost its manifest.
func (f files) id() string {
	sum := sha256.New()
	for _, name := range f.names() {
		fmt.Fprintf(sum, "%s%s  %s\n", f[name].SHA256, f[name].Link, name)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))[:idLength]
}

// readManifest fills in an installation. One that makes no sense counts as lost.
func (i *Installer) readManifest(ctx context.Context, in *installation) error {
	name := path.Join(in.dir, manifestName)
	text, err := i.host.ReadFile(ctx, name)
	if err != nil {
		return host.UnlessAbsent(err)
	}
	var m manifest
	err = json.Unmarshal(text, &m)
	if m.Format > manifestFormat {
		return change.Refuse("%s on %s has format %d, from a newer etcdform; upgrade this one", name, i.host.Name(), m.Format)
	}
	if err == nil && m.describes(*in) {
		in.files, in.origins, in.made = m.Files, m.Origins, m.Made
	}
	return nil
}

func (m manifest) describes(in installation) bool {
	for name, f := range m.Files {
		isProgram, isLink := len(f.SHA256) == 2*sha256.Size && f.Link == "", f.same(file{Link: release.Server})
		if !slices.Contains(release.Programs(), name) || !isProgram && !isLink {
			return false
		}
	}
	return m.Format == manifestFormat && m.Version == in.version.String() && m.Files[release.Server].SHA256 != ""
}

// writeManifest describes an installation whose files are intact in dir.
func (i *Installer) writeManifest(ctx context.Context, dir string, in installation) error {
	names := in.files.names()
	infos, err := parallel.TryMap(names, func(name string) (host.Info, error) {
		info, err := i.host.Stat(ctx, path.Join(dir, name))
		if name != release.Server {
			// A tool that is postponed gets its stamp when it arrives.
			err = host.UnlessAbsent(err)
		}
		return info, err
	})
	if err != nil {
		return err
	}
	m := manifest{Format: manifestFormat, Version: in.version.String(), Origins: in.origins, Files: files{}, Made: in.made}
	for n, name := range names {
		m.Files[name] = file{SHA256: in.files[name].SHA256, Link: in.files[name].Link, Stamp: infos[n].Stamp}
	}
	return i.host.WriteFile(ctx, path.Join(dir, manifestName), bytes.NewReader(converge.JSON(m)), host.Access{Mode: 0o644})
}
