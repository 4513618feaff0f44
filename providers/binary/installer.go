// Package binary installs etcd's programs on a host, versions side by side.
package binary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// An Installer serves one host for one run, and is safe for concurrent use.
type Installer struct {
	host  host.Host
	store *release.Store

	// writing is held by each change, which observes again before it acts.
	writing sync.Mutex

	// inspected holds a providers.Etcd for each program, and digests a string for each path and stamp.
	inspected, digests sync.Map

	mu sync.Mutex
	// binDirs are all that this run has asked for links in.
	binDirs []string
	// seenBinDirs are all that any request of this run has named. A removal must
	// check each directory, since any may link to the removed installation.
	seenBinDirs []string
}

var _ providers.Installer = (*Installer)(nil)

// New returns the installer for a host.
func New(h host.Host, store *release.Store) *Installer { return &Installer{host: h, store: store} }

func (*Installer) OnHost() bool { return true }

func (i *Installer) Install(ctx context.Context, settings providers.Installation) (providers.Etcd, change.Plan, error) {
	var inv inventory
	var links linkSet
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { inv, err = i.list(groupCtx); return err })
	group.Go(func() (err error) { links, err = i.readLinks(groupCtx, settings.BinDir); return err })
	if err := group.Wait(); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	i.seeBinDir(inv.facts.Layout, settings.BinDir)
	desired, current, err := i.choose(ctx, inv, settings)
	if err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}

	var plan change.Plan
	if faults := desired.faults(current); len(faults) > 0 {
		summary := desired.summary(current, faults)
		plan.Changes = append(plan.Changes, change.Change{
			Kind: change.Install, Subject: desired.target.dir,
			Summary: summary,
			Shared:  i.shared(summary, desired.origin().Checksum),
			Do:      i.exclusive(func(ctx context.Context) error { return i.converge(ctx, desired) }),
		})
	}
	i.planLinks(&plan, links, inv.with(desired.target))
	return desired.target.etcd(), plan, nil
}

func (i *Installer) Find(ctx context.Context, settings providers.Installation) (providers.Etcd, bool, error) {
	inv, err := i.list(ctx)
	if err != nil {
		return providers.Etcd{}, false, err
	}
	i.seeBinDir(inv.facts.Layout, settings.BinDir)
	r, err := i.identify(ctx, settings)
	if host.UnlessAbsent(err) != nil {
		return providers.Etcd{}, false, err
	}
	found, ok := r.pick(inv.all)
	if !ok {
		if found, ok = i.guess(ctx, inv, r); !ok {
			return providers.Etcd{}, false, nil
		}
	}
	etcd := found.etcd()
	if etcd.Digest == "" {
		etcd.Digest, err = i.host.Digest(ctx, etcd.Program)
		err = host.UnlessAbsent(err)
	}
	return etcd, err == nil, err
}

// converge installs or repairs, and then updates the links of the whole run: links
// that were right a moment ago may no longer point to the highest version.
func (i *Installer) converge(ctx context.Context, desired desiredState) error {
	if err := i.reach(ctx, desired); err != nil {
		return err
	}
	i.mu.Lock()
	binDirs := slices.Clone(i.binDirs)
	i.mu.Unlock()
	i.inspected.Delete(desired.target.program())
	return i.relink(ctx, binDirs...)
}

func (i *Installer) exclusive(do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		i.writing.Lock()
		defer i.writing.Unlock()
		return do(ctx)
	}
}

func (i *Installer) shared(what ...string) string {
	return i.host.Name() + ": " + strings.Join(what, " ")
}

// Inspect describes any etcd on the host, whoever put it there. The error wraps
// fs.ErrNotExist if it is absent. An answer is remembered for the run.
func (i *Installer) Inspect(ctx context.Context, program string) (providers.Etcd, error) {
	if known, ok := i.inspected.Load(program); ok {
		return known.(providers.Etcd), nil
	}

	etcd := providers.Etcd{Program: program}
	var g errgroup.Group
	var readErr error
	g.Go(func() (err error) { etcd.Version, err = i.version(ctx, program); return err })
	etcd.Digest, readErr = i.host.Digest(ctx, program)
	switch runErr := g.Wait(); {
	case errors.Is(readErr, fs.ErrNotExist):
		return providers.Etcd{}, fmt.Errorf("%s: %w", program, fs.ErrNotExist)
	case readErr != nil:
		return providers.Etcd{}, readErr
	case runErr != nil:
		return providers.Etcd{}, fmt.Errorf("%s does not run as etcd on %s: %w", program, i.host.Name(), runErr)
	}
	i.inspected.Store(program, etcd)
	return etcd, nil
}

func (i *Installer) version(ctx context.Context, program string) (semver.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, release.VersionTimeout)
	defer cancel()
	out, err := i.host.Run(ctx, program, "--version")
	if err != nil {
		return semver.Version{}, err
	}
	return release.ParseVersion(out)
}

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
	i.mu.Unlock()
	i.inspected.Delete(path.Join(dir, release.Server))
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
	if err := parallel.Try(inv.leftovers, func(name string) error { return i.host.RemoveAll(ctx, name) }); err != nil {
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
	installs := facts.Layout.Installs()
	dirs := []string{installs, path.Dir(installs)}
	for _, dir := range append(binDirs, path.Dir(path.Dir(installs))) {
		dirs = append(dirs, facts.Layout.Upwards(dir)...)
	}
	return host.RemoveEmpty(ctx, i.host, dirs...)
}
