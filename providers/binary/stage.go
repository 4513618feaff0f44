package binary

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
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

// reach makes the host match a goal. Another run on the same host may get there
// first, or sweep away this one's staging directory: then it looks again.
func (i *Installer) reach(ctx context.Context, g goal) error {
	for attempt := 1; ; attempt++ {
		recorded := installation{dir: g.dir, version: g.version}
		if err := i.readManifest(ctx, &recorded); err != nil {
			return err
		}
		seen, err := i.examine(ctx, recorded)
		if err != nil || len(g.faults(seen)) == 0 {
			return err
		}
		if g.bundle == nil && len(g.uploads(seen)) > 0 {
			return change.Errorf(change.Outdated, "%s changed during the run", g.dir)
		}
		staging := stagingDir(path.Dir(g.dir))
		if seen.exists() {
			err = i.repair(ctx, g, seen, staging)
		} else {
			err = i.create(ctx, g, seen, staging)
		}
		i.tidy(ctx, seen.dirs[1].path, err != nil)
		if raced := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist); !raced || attempt == 3 {
			return err
		}
	}
}

// create makes the directory appear whole, or not at all.
func (i *Installer) create(ctx context.Context, g goal, seen condition, staging string) error {
	if err := i.stage(ctx, g, g.files.names(), staging); err != nil {
		return err
	}
	if err := i.writeManifest(ctx, staging, g.result(seen)); err != nil {
		return err
	}
	if err := i.fixAccess(ctx, g, seen); err != nil {
		return err
	}
	return i.host.Rename(ctx, staging, g.dir)
}

// repair replaces programs by rename, which leaves running members alone. The
// manifest comes last, so that a killed repair is still seen as needed.
func (i *Installer) repair(ctx context.Context, g goal, seen condition, staging string) error {
	var names []string
	for _, f := range g.faults(seen) {
		if f.remedy == replace {
			names = append(names, path.Base(f.entry.path))
		}
	}
	if err := i.fixAccess(ctx, g, seen); err != nil {
		return err
	}
	if err := i.stage(ctx, g, names, staging); err != nil {
		return err
	}
	err := parallel.Try(names, func(name string) error {
		e := seen.programs[name]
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
	return i.writeManifest(ctx, g.dir, g.result(seen))
}

func (i *Installer) fixAccess(ctx context.Context, g goal, seen condition) error {
	return parallel.Try(g.faults(seen), func(f fault) error {
		if f.remedy != setAccess {
			return nil
		}
		return i.host.SetAccess(ctx, f.entry.path, seen.access(f.entry))
	})
}

// stage puts the named programs in staging, and tries the server if it is among them.
func (i *Installer) stage(ctx context.Context, g goal, names []string, staging string) error {
	contents := map[string]release.File{}
	meter := &uploadMeter{progress: change.Progress{Text: fmt.Sprintf("copying etcd %s to %s", g.version, i.host.Name())}}
	for _, name := range names {
		if g.files[name].Link != "" {
			continue
		}
		n := slices.IndexFunc(g.bundle.Files, func(f release.File) bool { return f.Name == name && f.Digest == g.files[name].SHA256 })
		if n < 0 {
			return change.Errorf(change.Outdated, "%s changed during the run", g.dir)
		}
		contents[name] = g.bundle.Files[n]
		meter.progress.Total += contents[name].Size
	}
	// One failure ends the other uploads, which may be long.
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		group.Go(func() error {
			target := path.Join(staging, name)
			if link := g.files[name].Link; link != "" {
				return i.host.Symlink(ctx, link, target)
			}
			content := upload{ctx: ctx, r: contents[name].Reader(), meter: meter}
			if err := i.host.WriteFile(ctx, target, content, host.Access{Mode: mode}); err != nil || name != release.Server {
				return err
			}
			return i.try(ctx, g, target)
		})
	}
	return group.Wait()
}

func (i *Installer) try(ctx context.Context, g goal, program string) error {
	version, err := i.version(ctx, program)
	if err != nil {
		if _, gone := i.host.Stat(ctx, program); errors.Is(gone, fs.ErrNotExist) {
			return gone
		}
		exit, exited := errors.AsType[*host.ExitError](err)
		switch unlinked := exited && (exit.Code == host.NotFound || strings.Contains(exit.Error(), "GLIBC_")); {
		case unlinked && g.origin().Kind == release.FromBuiltin:
			err = fmt.Errorf("%w (it is a copy of etcdform, and seems to need this machine's C library: build etcdform with CGO_ENABLED=0)", err)
		case unlinked:
			err = fmt.Errorf("%w (the host may lack its loader or a library)", err)
		}
		return fmt.Errorf("etcd %s does not run on %s: %w", g.version, i.host.Name(), err)
	}
	if !version.Equal(g.version) {
		return change.Refuse("the etcd from %s reports version %s on %s, not %s", g.origin().Location, version, i.host.Name(), g.version)
	}
	return nil
}

// tidy removes staging directories, those of killed runs included. What it
// cannot remove, the next change will.
func (i *Installer) tidy(ctx context.Context, installs string, failed bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	names, _ := i.host.ReadDir(ctx, installs)
	for _, name := range names {
		if strings.HasPrefix(name, stagingPrefix) {
			_ = i.host.RemoveAll(ctx, path.Join(installs, name))
		}
	}
	if failed {
		_ = i.removeEmpty(ctx)
	}
}

// An uploadMeter reports several concurrent uploads as one.
type uploadMeter struct {
	mu       sync.Mutex
	progress change.Progress
}

type upload struct {
	ctx   context.Context
	r     io.Reader
	meter *uploadMeter
}

func (u upload) Read(p []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	n, err := u.r.Read(p)
	u.meter.mu.Lock()
	defer u.meter.mu.Unlock()
	u.meter.progress.Done += int64(n)
	change.Report(u.ctx, u.meter.progress)
	return n, err
}
