package binary

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
)

// mode is that of directories and programs: any run_user must be able to run them.
const mode fs.FileMode = 0o755

var programAccess = host.Access{Mode: mode}

// A currentState is what is really in an installation's directory.
type currentState struct {
	// recorded is what the manifest says.
	recorded installation
	// uid is who should own it all.
	uid int
	// dirs are the installation's directory and, in the default install_dir, etcdform's two above it.
	dirs     []entry
	programs map[string]entry
}

// An entry is one path. Its file is empty unless it is a regular file or a link.
type entry struct {
	file   file
	path   string
	exists bool
	info   host.Info
}

// observe hashes only files whose stamp is not the manifest's.
func (i *Installer) observe(ctx context.Context, in installation) (currentState, error) {
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return currentState{}, err
	}
	c := currentState{recorded: in, uid: facts.UID, programs: map[string]entry{}}
	paths := []string{in.dir}
	if installs := facts.Layout.Installs(); path.Dir(in.dir) == installs {
		paths = append(paths, installs, path.Dir(installs))
	}
	c.dirs = make([]entry, len(paths))
	for _, name := range release.Programs() {
		paths = append(paths, path.Join(in.dir, name))
	}
	entries, err := parallel.TryMap(paths, func(name string) (e entry, err error) {
		if slices.Contains(paths[:len(c.dirs)], name) {
			e.info, err = host.Follow(ctx, i.host, name)
		} else if e.info, err = i.host.Stat(ctx, name); err == nil {
			e.file, err = i.content(ctx, name, e.info, in.files[path.Base(name)])
		}
		e.path, e.exists = name, err == nil
		return e, host.UnlessAbsent(err)
	})
	for _, e := range entries[copy(c.dirs, entries):] {
		c.programs[path.Base(e.path)] = e
	}
	return c, err
}

func (i *Installer) content(ctx context.Context, name string, info host.Info, recorded file) (file, error) {
	if !info.Mode.IsRegular() {
		return file{Link: info.Link}, nil
	}
	if recorded.Stamp == info.Stamp {
		return recorded, nil
	}
	digest, err := i.digest(ctx, name, info.Stamp)
	return file{SHA256: digest}, err
}

// digest hashes a file once in a run, and again only for another stamp.
func (i *Installer) digest(ctx context.Context, name, stamp string) (string, error) {
	key := struct{ name, stamp string }{name, stamp}
	if digest, ok := i.digests.Load(key); ok {
		return digest.(string), nil
	}
	digest, err := i.host.Digest(ctx, name)
	if err == nil {
		i.digests.Store(key, digest)
	}
	return digest, err
}

func (c currentState) exists() bool { return c.dirs[0].exists }

func (c currentState) files() files {
	found := files{}
	for name, e := range c.programs {
		if e.exists {
			found[name] = e.file
		}
	}
	return found
}

// wrongAccess says what is wrong with an entry's mode or owner, if anything.
func (c currentState) wrongAccess(e entry) string {
	switch {
	case !e.exists || e.file.Link != "":
		return ""
	case e.info.UID != c.uid:
		return "wrong owner"
	case e.info.Mode.Perm() != mode, !e.info.Mode.IsDir() && e.info.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0:
		return "wrong mode"
	}
	return ""
}

func (c currentState) access(e entry) host.Access {
	switch {
	case e.info.UID == c.uid:
		return host.Access{Mode: mode}
	case c.uid == 0:
		return host.Access{Mode: mode, Owner: &host.Owner{}}
	}
	return host.Access{Mode: mode, Owner: &host.Owner{UID: c.uid, GID: e.info.GID}}
}

// A desiredState is an installation as it should be.
type desiredState struct {
	target installation
	// bundle is nil when the host had all the content.
	bundle *release.Bundle
	// copyOf is the installation in another install_dir that has the content, or nil.
	copyOf *currentState
}

// A fault is one difference between the desired state and the host.
type fault struct {
	entry  entry
	reason string
	remedy remedy
}

type remedy int

const (
	replace remedy = iota
	setAccess
	record
)

const newOrigin = "new origin"

func (d desiredState) origin() release.Origin {
	if d.bundle == nil {
		return release.Origin{}
	}
	return d.bundle.Origin
}

func (d desiredState) faults(c currentState) (faults []fault) {
	for _, name := range d.target.files.names() {
		switch e := c.programs[name]; {
		case !e.exists:
			faults = append(faults, fault{e, "missing", replace})
		case !e.file.same(d.target.files[name]):
			faults = append(faults, fault{e, "altered", replace})
		case c.wrongAccess(e) != "":
			faults = append(faults, fault{e, c.wrongAccess(e), setAccess})
		}
	}
	for _, e := range c.dirs {
		if reason := c.wrongAccess(e); reason != "" {
			faults = append(faults, fault{e, reason, setAccess})
		}
	}
	manifest := entry{path: path.Join(d.target.dir, manifestName)}
	switch {
	case c.recorded.files == nil:
		faults = append(faults, fault{manifest, "lost", record})
	case len(faults) > 0:
	case c.recorded.files.id() != d.target.files.id():
		faults = append(faults, fault{manifest, "altered", record})
	case d.bundle != nil && !slices.Contains(c.recorded.origins, d.origin()):
		faults = append(faults, fault{manifest, newOrigin, record})
	}
	return faults
}

// uploads names the programs whose content the host lacks.
func (d desiredState) uploads(c currentState) []string {
	return slices.DeleteFunc(d.target.files.names(), func(name string) bool {
		return d.target.files[name].Link != "" || c.programs[name].file.same(d.target.files[name])
	})
}

// uploadSize is the space that the uploads take.
func (d desiredState) uploadSize(c currentState) (size int64) {
	uploads := d.uploads(c)
	if d.copyOf != nil {
		for _, name := range uploads {
			size += d.copyOf.programs[name].info.Size
		}
	}
	if d.bundle == nil {
		return size
	}
	for _, f := range d.bundle.Files {
		if slices.Contains(uploads, f.Name) {
			size += f.Size
		}
	}
	return size
}

// result is what the manifest says in the desired state. Origins of a
// server that was replaced by another build no longer hold.
func (d desiredState) result(c currentState) installation {
	in := d.target
	in.origins, in.made = nil, c.recorded.made
	if c.recorded.files[release.Server].same(d.target.files[release.Server]) {
		in.origins = slices.Clone(c.recorded.origins)
	} else if d.copyOf != nil {
		in.origins = d.copyOf.recorded.origins
	}
	if d.bundle != nil && !slices.Contains(in.origins, d.origin()) {
		in.origins = append(in.origins, d.origin())
	}
	return in
}

func (d desiredState) summary(c currentState, faults []fault) string {
	switch {
	case !c.exists():
		return fmt.Sprintf("install etcd %s in %s", d.target.version, d.target.dir)
	case faults[0].reason == newOrigin && d.origin().Location != "":
		return fmt.Sprintf("record that %s matches %s", d.target.dir, d.origin().Location)
	}
	parts := make([]string, len(faults))
	for n, f := range faults {
		name := f.entry.path
		if n > 0 {
			name = strings.TrimPrefix(name, d.target.dir+"/")
		}
		parts[n] = fmt.Sprintf("%s (%s)", name, f.reason)
	}
	return "repair " + strings.Join(parts, ", ")
}
