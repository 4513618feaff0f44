package binary

import (
	"context"
	"io/fs"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
)

// mode is that of directories and programs: any run_user must be able to run them.
const mode fs.FileMode = 0o755

// A currentState is what is really in an installation's directory.
type currentState struct {
	// recorded is what the manifest says.
	recorded installation
	// uid is who should own it all.
	uid int
	// dirs are the installation's directory and etcdform's two above it.
	dirs     [3]entry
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
	paths := []string{in.dir, path.Dir(in.dir), path.Dir(path.Dir(in.dir))}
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
	for _, e := range entries[copy(c.dirs[:], entries):] {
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
	key := [2]string{name, info.Stamp}
	i.mu.Lock()
	digest, ok := i.digests[key]
	i.mu.Unlock()
	if ok {
		return file{SHA256: digest}, nil
	}
	digest, err := i.host.Digest(ctx, name)
	if err == nil {
		i.mu.Lock()
		i.digests[key] = digest
		i.mu.Unlock()
	}
	return file{SHA256: digest}, err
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
