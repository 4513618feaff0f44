// Package binary installs etcd's programs on a host, versions side by side.
package binary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"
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

	// inspected holds a providers.Etcd for each program, and digests a string for each path and stamp.
	inspected, digests sync.Map

	mu sync.Mutex
	// binDirs are all that this run has asked for links in.
	binDirs []string
	// seenBinDirs are all that any request of this run has named. A removal must
	// check each directory, since any may link to the removed installation.
	seenBinDirs []string
	// installDirs are all that this run has met, in requests, links and members.
	installDirs []string
	// requested are the programs that Install has returned.
	requested []string
	// ahead are the observations that ReadAhead has begun and Install has not used.
	ahead []*earlyObservation
	// postponed has the directories given to PostponeTools. The value is nil until one has been created without its tools.
	postponed map[string]*desiredState
}

var _ providers.Installer = (*Installer)(nil)

// New returns the installer for a host.
func New(h host.Host, store *release.Store) *Installer {
	return &Installer{host: h, store: store, postponed: map[string]*desiredState{}}
}

func (*Installer) OnHost() bool { return true }

func (i *Installer) Install(ctx context.Context, settings providers.Installation) (providers.Etcd, change.Plan, error) {
	seen, err := i.takeObservation(ctx, settings)
	if err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	inv, links, desired, current := seen.inventory, seen.links, seen.desired, seen.current
	i.mu.Lock()
	i.requested = append(i.requested, desired.target.program())
	i.mu.Unlock()

	var plan change.Plan
	if faults := desired.faults(current); len(faults) > 0 {
		err = i.checkInstallDir(ctx, inv, desired, current)
		i.warnOfCLibrary(ctx, inv, desired, current)
		summary := desired.summary(current, faults)
		plan.Changes = append(plan.Changes, change.Change{
			Kind: change.Install, Subject: desired.target.dir,
			Summary: summary,
			Shared:  i.shared(summary, desired.origin().Checksum),
			Do:      i.exclusive(func(ctx context.Context) error { return i.converge(ctx, desired) }),
		})
	}
	if settings.Adopted && slices.ContainsFunc(links.links, func(l link) bool { return l.foreign }) {
		return desired.target.etcd(), plan, err
	}
	if err := errors.Join(err, i.planLinks(ctx, &plan, links, inv.with(desired.target, seen.others...))); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	return desired.target.etcd(), plan, nil
}

func (i *Installer) Find(ctx context.Context, settings providers.Installation) (providers.Etcd, bool, error) {
	inv, err := i.list(ctx, settings.InstallDir)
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
	if err := i.reach(ctx, desired); err != nil || i.lacksTools(desired.target) {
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
		return providers.Etcd{}, cmp.Or(i.explainNoExec(ctx, program), fmt.Errorf("%s does not run as etcd on %s: %w", program, i.host.Name(), runErr))
	}
	i.inspected.Store(program, etcd)
	return etcd, nil
}

func (i *Installer) version(ctx context.Context, program string) (semver.Version, error) {
	facts, err := i.host.Facts(ctx)
	if err != nil {
		return semver.Version{}, err
	}
	out, err := release.RunVersion(ctx, i.host, facts.Arch, program)
	if err != nil {
		return semver.Version{}, err
	}
	return release.ParseVersion(out)
}
