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
	// check each directory, since any may link to the removed installation.
	seenBinDirs []string
}

var _ providers.Installer = (*Installer)(nil)

// New returns the installer for a host.
func New(h host.Host, store *release.Store) *Installer {
	return &Installer{host: h, store: store, inspected: map[string]providers.Etcd{}, digests: map[[2]string]string{}}
}

// OnHost implements providers.Installer.
func (*Installer) OnHost() bool { return true }

// Install implements providers.Installer.
func (i *Installer) Install(ctx context.Context, settings providers.Installation) (providers.Etcd, change.Plan, error) {
	var (
		inv   inventory
		links linkSet
	)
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

// Find implements providers.Installer.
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
		if etcd.Digest, err = i.host.Digest(ctx, etcd.Program); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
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
	delete(i.inspected, path.Join(desired.target.dir, release.Server))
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
