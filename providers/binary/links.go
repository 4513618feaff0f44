package binary

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
)

const defaultBinDir = "/usr/local/bin"

// A linkSet is what a bin_dir holds under the names of etcd's programs.
type linkSet struct {
	dir   string
	links []link
}

type link struct {
	name string
	// target is empty unless this is a link into an installation.
	target string
	// installDir holds the target.
	installDir string
	// foreign marks a file or link that etcdform did not make.
	foreign bool
}

// A move points a link into an installation. Without one, it removes the link.
type move struct {
	name string
	to   *installation
}

func (i *Installer) seeBinDir(layout host.Layout, binDir string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if dir := layout.Path(cmp.Or(binDir, defaultBinDir)); !slices.Contains(i.seenBinDirs, dir) {
		i.seenBinDirs = append(i.seenBinDirs, dir)
	}
}

func (i *Installer) readLinks(ctx context.Context, binDir string) (linkSet, error) {
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return linkSet{}, err
	}
	dir := facts.Layout.Path(cmp.Or(binDir, defaultBinDir))
	links, err := parallel.TryMap(release.Programs(), func(name string) (link, error) {
		info, err := i.host.Stat(ctx, path.Join(dir, name))
		if installDir := InstallDirOf(facts.Layout, info.Link); path.IsAbs(installDir) {
			i.seeInstallDir(installDir)
			return link{name: name, target: info.Link, installDir: installDir}, nil
		}
		return link{name: name, foreign: err == nil}, host.UnlessAbsent(err)
	})
	return linkSet{dir: dir, links: links}, err
}

// moves points each link to the highest version that has its program. Among
// equal versions a link stays where it is.
func (s linkSet) moves(all []installation) (moves []move) {
	for _, l := range s.links {
		var best *installation
		for _, in := range all {
			if in.provides(l.name) && (best == nil || in.version.Equal(best.version) && path.Join(in.dir, l.name) == l.target) {
				best = &in
			}
		}
		desired := ""
		if best != nil {
			desired = path.Join(best.dir, l.name)
		}
		if l.target != desired && !l.foreign {
			moves = append(moves, move{name: l.name, to: best})
		}
	}
	return moves
}

// otherInstallDirs are those that the links point into, apart from one.
func (s linkSet) otherInstallDirs(known string) (dirs []string) {
	for _, l := range s.links {
		if l.target != "" && l.installDir != known && !slices.Contains(dirs, l.installDir) {
			dirs = append(dirs, l.installDir)
		}
	}
	return dirs
}

// ours drops the names that are not yet links of etcdform's.
func (s linkSet) ours() linkSet {
	s.links = slices.DeleteFunc(slices.Clone(s.links), func(l link) bool { return l.target == "" })
	return s
}

// summary names no version, since another block of the run may install a higher one.
func (s linkSet) summary(moves []move) string {
	var linked, unlinked, parts []string
	for _, m := range moves {
		if m.to == nil {
			unlinked = append(unlinked, m.name)
		} else {
			linked = append(linked, m.name)
		}
	}
	if len(linked) > 0 {
		parts = append(parts, fmt.Sprintf("link %s in %s to the highest version", strings.Join(linked, ", "), s.dir))
	}
	if len(unlinked) > 0 {
		parts = append(parts, fmt.Sprintf("unlink %s in %s", strings.Join(unlinked, ", "), s.dir))
	}
	return strings.Join(parts, "; ")
}

func (i *Installer) planLinks(ctx context.Context, plan *change.Plan, s linkSet, all []installation) error {
	i.mu.Lock()
	if !slices.Contains(i.binDirs, s.dir) {
		i.binDirs = append(i.binDirs, s.dir)
	}
	i.mu.Unlock()
	for _, l := range s.links {
		if l.foreign {
			plan.Notef("", change.Warning,
				"%s on %s was not put there by etcdform and is left alone; remove it, or set `bin_dir`, to get a link",
				path.Join(s.dir, l.name), i.host.Name())
		}
	}
	moves := s.moves(all)
	if len(moves) == 0 {
		return nil
	}
	plan.Changes = append(plan.Changes, change.Change{
		Kind: change.Configure, Subject: "links in " + s.dir,
		Summary: s.summary(moves),
		Shared:  i.shared(s.summary(moves)),
		Do:      i.exclusive(func(ctx context.Context) error { return i.relink(ctx, s.dir) }),
	})
	return i.checkBinDir(ctx, s.dir)
}

// relink works from what is installed now, which other changes may have altered
// since the plan.
func (i *Installer) relink(ctx context.Context, binDirs ...string) error {
	all, err := i.listSeen(ctx)
	if err != nil {
		return err
	}
	return parallel.Try(binDirs, func(dir string) error {
		s, err := i.readLinks(ctx, dir)
		if err != nil {
			return err
		}
		return i.moveLinks(ctx, s, all)
	})
}

func (i *Installer) moveLinks(ctx context.Context, s linkSet, all []installation) error {
	return parallel.Try(s.moves(all), func(m move) error {
		name := path.Join(s.dir, m.name)
		if m.to == nil {
			return i.host.RemoveAll(ctx, name)
		}
		if i.lacksTools(*m.to) {
			return nil
		}
		if err := i.host.Symlink(ctx, path.Join(m.to.dir, m.name), name); err != nil {
			return fmt.Errorf("link %s: %w; `bin_dir` can name another directory", name, err)
		}
		return nil
	})
}
