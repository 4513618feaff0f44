package binary

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// Uninstall implements providers.Installer.
func (i *Installer) Uninstall(ctx context.Context, settings providers.Installation, keep []string) (change.Plan, error) {
	var plan change.Plan
	inv, err := i.list(ctx)
	if err != nil {
		return plan, err
	}
	// A source file that has been deleted is still known by its path.
	r, err := i.identify(ctx, settings)
	if host.UnlessAbsent(err) != nil {
		return plan, err
	}
	links, err := i.readLinks(ctx, settings.BinDir)
	if err != nil {
		return plan, err
	}
	i.seeBinDir(inv.facts.Layout, settings.BinDir)
	add := func(summary, dir string) {
		plan.Changes = append(plan.Changes, change.Change{
			Kind: change.Uninstall, Subject: cmp.Or(dir, links.dir),
			Summary: summary,
			Shared:  i.shared(summary, links.dir),
			Do:      i.exclusive(func(ctx context.Context) error { return i.remove(ctx, dir) }),
		})
	}

	guessed, _ := i.guess(ctx, inv, r)
	for _, in := range inv.all {
		switch {
		case !r.covers(in) && in.dir != guessed.dir:
		case slices.Contains(keep, in.program()):
			plan.Notef("", change.Remark, "%s stays: it is still in use", in.dir)
		default:
			add(fmt.Sprintf("remove etcd %s from %s", in.version, in.dir), in.dir)
		}
	}
	// What remains is the work of a removal that was killed, or done by hand.
	switch moves := links.ours().moves(inv.all); {
	case len(plan.Changes) > 0:
	case len(moves) > 0:
		add(links.summary(moves), "")
	case len(inv.leftovers) > 0:
		add("remove what an interrupted run left in "+inv.facts.Layout.Installs(), "")
	}
	return plan, nil
}

// covers is wider than satisfiedBy: it takes in every build of a version, and
// all that a source has held in the past.
func (r request) covers(in installation) bool {
	if !r.pinned() {
		return r.allowsVersion(in)
	}
	sameSource := func(o release.Origin) bool { return r.settings.Checksum == "" && o.ID == r.source.ID }
	return r.satisfiedBy(in) || r.allowsVersion(in) && slices.ContainsFunc(in.origins, sameSource)
}

// remove moves the links first, so that they never dangle, and takes the
// directory away by rename, so that half of one is never taken for damage.
// dir may be empty.
func (i *Installer) remove(ctx context.Context, dir string) error {
	inv, err := i.list(ctx)
	if err != nil {
		return err
	}
	i.mu.Lock()
	binDirs := slices.Clone(i.seenBinDirs)
	delete(i.inspected, path.Join(dir, release.Server))
	i.mu.Unlock()
	remaining := inv.without(dir)
	for _, binDir := range binDirs {
		links, err := i.readLinks(ctx, binDir)
		if err == nil {
			err = i.moveLinks(ctx, links.ours(), remaining)
		}
		if err != nil {
			return err
		}
	}
	if len(remaining) < len(inv.all) {
		renamed := stagingDir(path.Dir(dir))
		if err := i.host.Rename(ctx, dir, renamed); host.UnlessAbsent(err) != nil {
			return err
		}
		inv.leftovers = append(inv.leftovers, renamed)
	}
	err = parallel.Try(inv.leftovers, func(name string) error { return i.host.RemoveAll(ctx, name) })
	if err != nil {
		return err
	}
	return i.removeEmpty(ctx, binDirs...)
}

// removeEmpty removes etcdform's own directories once they are empty. Under a
// root, where every directory is etcdform's own, those include the parents and
// the bin_dir.
func (i *Installer) removeEmpty(ctx context.Context, binDirs ...string) error {
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return err
	}
	installs, root := facts.Layout.Installs(), facts.Layout.Root
	dirs := []string{installs, path.Dir(installs)}
	for _, dir := range append(binDirs, path.Dir(path.Dir(installs))) {
		for ; root != "" && host.Within(dir, root) && dir != path.Clean(root); dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return host.RemoveEmpty(ctx, i.host, dirs...)
}
