package binary

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
)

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
		in.files, in.origins = m.Files, m.Origins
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
	infos, err := parallel.TryMap(names, func(name string) (host.Info, error) { return i.host.Stat(ctx, path.Join(dir, name)) })
	if err != nil {
		return err
	}
	m := manifest{Format: manifestFormat, Version: in.version.String(), Origins: in.origins, Files: files{}}
	for n, name := range names {
		m.Files[name] = file{SHA256: in.files[name].SHA256, Link: in.files[name].Link, Stamp: infos[n].Stamp}
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return i.host.WriteFile(ctx, path.Join(dir, manifestName), bytes.NewReader(append(text, '\n')), host.Access{Mode: 0o644})
}
