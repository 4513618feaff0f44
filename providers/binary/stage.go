package binary

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
)

const (
	stagingPrefix = ".staging-"
	// tidyTimeout bounds the tidying that follows an interruption.
	tidyTimeout = 10 * time.Second
)

func stagingDir(installs string) string { return path.Join(installs, stagingPrefix+rand.Text()[:12]) }

// reach makes the host match the desired state. Another run on the same host may get there
// first, or remove this run's staging directory: reach then observes again.
func (i *Installer) reach(ctx context.Context, desired desiredState) error {
	for attempt := 1; ; attempt++ {
		recorded := installation{dir: desired.target.dir, version: desired.target.version}
		if err := i.readManifest(ctx, &recorded); err != nil {
			return err
		}
		current, err := i.observe(ctx, recorded)
		if err != nil || len(desired.faults(current)) == 0 {
			return err
		}
		if desired.bundle == nil && desired.copyOf == nil && len(desired.uploads(current)) > 0 {
			return change.Errorf(change.Outdated, "%s changed during the run", desired.target.dir)
		}
		installDir := path.Dir(desired.target.dir)
		if current.exists() {
			err = i.repair(ctx, desired, current, stagingDir(installDir))
		} else if current.recorded.made, err = i.madeFor(ctx, installDir); err == nil {
			err = i.create(ctx, desired, current, stagingDir(installDir))
		}
		i.tidy(ctx, installDir, current.recorded.made, err != nil)
		if raced := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist); !raced || attempt == 3 {
			return err
		}
	}
}

// create makes the directory appear with all that was staged, or not at all.
func (i *Installer) create(ctx context.Context, desired desiredState, current currentState, staging string) error {
	postponed, err := i.stageNew(ctx, desired, staging)
	if err != nil {
		return err
	}
	if err := i.writeManifest(ctx, staging, desired.result(current)); err != nil {
		return err
	}
	if err := i.fixAccess(ctx, desired, current); err != nil {
		return err
	}
	if err := i.host.Rename(ctx, staging, desired.target.dir); err != nil || !postponed {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.postponed[desired.target.dir] = &desired
	return nil
}

// repair replaces programs by rename, which leaves running members alone. The
// manifest comes last, so that a killed repair is still seen as needed.
func (i *Installer) repair(ctx context.Context, desired desiredState, current currentState, staging string) error {
	var names []string
	for _, f := range desired.faults(current) {
		if f.remedy == replace {
			names = append(names, path.Base(f.entry.path))
		}
	}
	if err := i.fixAccess(ctx, desired, current); err != nil {
		return err
	}
	if err := i.stage(ctx, desired, names, staging); err != nil {
		return err
	}
	err := parallel.Try(names, func(name string) error {
		e := current.programs[name]
		if e.info.Mode.IsDir() {
			if err := i.host.RemoveAll(ctx, e.path); err != nil {
				return err
			}
		}
		return i.host.Rename(ctx, path.Join(staging, name), e.path)
	})
	if err != nil {
		return err
	}
	return i.writeManifest(ctx, desired.target.dir, desired.result(current))
}

func (i *Installer) fixAccess(ctx context.Context, desired desiredState, current currentState) error {
	return parallel.Try(desired.faults(current), func(f fault) error {
		if f.remedy != setAccess {
			return nil
		}
		return i.host.SetAccess(ctx, f.entry.path, current.access(f.entry))
	})
}

// stage puts the named programs in staging, and tries the server if it is among them.
func (i *Installer) stage(ctx context.Context, desired desiredState, names []string, staging string) error {
	contents := map[string]release.File{}
	progress := change.Progress{Text: fmt.Sprintf("copying etcd %s to %s", desired.target.version, i.host.Name())}
	for _, name := range names {
		if desired.target.files[name].Link != "" || desired.copyOf != nil {
			continue
		}
		digest := desired.target.files[name].SHA256
		n := slices.IndexFunc(desired.bundle.Files, func(f release.File) bool { return f.Name == name && f.Digest == digest })
		if n < 0 {
			return change.Errorf(change.Outdated, "%s changed during the run", desired.target.dir)
		}
		contents[name] = desired.bundle.Files[n]
		progress.Total += contents[name].Size
	}
	// One failure ends the other uploads, which may be long.
	group, ctx := errgroup.WithContext(ctx)
	count := change.Transfer(ctx, progress)
	for _, name := range names {
		group.Go(func() error {
			target := path.Join(staging, name)
			if link := desired.target.files[name].Link; link != "" {
				return i.host.Symlink(ctx, link, target)
			}
			var err error
			if desired.copyOf != nil {
				err = i.copyProgram(ctx, desired, name, target)
			} else {
				err = i.host.WriteFile(ctx, target, change.Meter{From: contents[name].Reader(), Count: count}, programAccess)
			}
			if err != nil || name != release.Server {
				return err
			}
			return i.try(ctx, desired, target)
		})
	}
	return group.Wait()
}

func (i *Installer) try(ctx context.Context, desired desiredState, program string) error {
	version, err := i.version(ctx, program)
	if err != nil {
		if _, gone := i.host.Stat(ctx, program); errors.Is(gone, fs.ErrNotExist) {
			return gone
		}
		exit, exited := errors.AsType[*host.ExitError](err)
		switch unlinked := exited && (exit.Code == host.NotFound || strings.Contains(exit.Error(), "GLIBC_")); {
		case unlinked && desired.origin().Kind == release.FromBuiltin:
			err = fmt.Errorf("%w (it is a copy of etcdform, and seems to need this machine's C library: "+
				"build etcdform with CGO_ENABLED=0)", err)
		case unlinked:
			err = fmt.Errorf("%w (the host may lack its loader or a library)", err)
		}
		return fmt.Errorf("etcd %s does not run on %s: %w", desired.target.version, i.host.Name(), err)
	}
	if !version.Equal(desired.target.version) {
		return change.Refuse("the etcd from %s reports version %s on %s, not %s",
			desired.origin().Location, version, i.host.Name(), desired.target.version)
	}
	return nil
}

// tidy removes staging directories, those of killed runs included. What it
// cannot remove, the next change will.
func (i *Installer) tidy(ctx context.Context, installDir, made string, failed bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	facts, _ := i.host.Facts(ctx)
	names, _ := i.host.ReadDir(ctx, installDir)
	for _, name := range names {
		if isStaging(name, installDir == facts.Layout.Installs()) {
			_ = i.host.RemoveAll(ctx, path.Join(installDir, name))
		}
	}
	if failed {
		_ = i.removeEmpty(ctx, installDir, made)
	}
}
