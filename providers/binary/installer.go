// Package binary installs etcd's programs on a host, versions side by side.
package binary

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// An Installer serves one host for one run, and is safe for concurrent use.
type Installer struct {
	host  host.Host
	store *release.Store

	// writing is held by each change, which observes again before it acts.
	writing sync.Mutex

	mu        sync.Mutex
	inspected map[string]providers.Etcd
	// digests is keyed by path and stamp.
	digests map[[2]string]string
	// binDirs are all that this run has asked for links in.
	binDirs []string
	// seenBinDirs are all that any request of this run has named. A removal must
	// see to each, since any of them may link to what it removes.
	seenBinDirs []string
}

var _ providers.Installer = (*Installer)(nil)

// New returns the installer for a host.
func New(h host.Host, store *release.Store) *Installer {
	return &Installer{host: h, store: store, inspected: map[string]providers.Etcd{}, digests: map[[2]string]string{}}
}

// Install implements providers.Installer.
func (i *Installer) Install(ctx context.Context, want providers.Installation) (providers.Etcd, change.Plan, error) {
	var (
		inv   inventory
		links linkSet
	)
	g, gctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) { inv, err = i.list(gctx); return err })
	g.Go(func() (err error) { links, err = i.readLinks(gctx, want.BinDir); return err })
	if err := g.Wait(); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	i.seeBinDir(inv.facts.Layout, want.BinDir)
	goal, seen, err := i.choose(ctx, inv, want)
	if err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}

	var plan change.Plan
	if faults := goal.faults(seen); len(faults) > 0 {
		summary := goal.summary(seen, faults)
		plan.Changes = append(plan.Changes, change.Change{
			Summary: summary,
			Shared:  i.shared(summary, goal.origin().Checksum),
			Do:      i.exclusive(func(ctx context.Context) error { return i.converge(ctx, goal) }),
		})
	}
	i.planLinks(&plan, links, inv.with(goal.installation))
	return goal.etcd(), plan, nil
}

// Find implements providers.Installer.
func (i *Installer) Find(ctx context.Context, want providers.Installation) (providers.Etcd, bool, error) {
	inv, err := i.list(ctx)
	if err != nil {
		return providers.Etcd{}, false, err
	}
	i.seeBinDir(inv.facts.Layout, want.BinDir)
	w, err := i.identify(ctx, want)
	if host.UnlessAbsent(err) != nil {
		return providers.Etcd{}, false, err
	}
	found, ok := w.pick(inv.all)
	if !ok {
		if found, ok = i.guess(ctx, inv, w); !ok {
			return providers.Etcd{}, false, nil
		}
	}
	etcd := found.etcd()
	if etcd.Digest == "" {
		if etcd.Digest, err = i.host.Digest(ctx, etcd.Program); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return etcd, err == nil, err
}

// converge reaches a goal, and then sees to the links of the whole run: those
// that were right a moment ago may no longer point to the highest version.
func (i *Installer) converge(ctx context.Context, g goal) error {
	if err := i.reach(ctx, g); err != nil {
		return err
	}
	i.mu.Lock()
	binDirs := slices.Clone(i.binDirs)
	delete(i.inspected, path.Join(g.dir, release.Server))
	i.mu.Unlock()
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
