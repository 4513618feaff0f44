package binary

import (
	"context"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
)

// currentElsewhere returns the installation that a member runs, if it satisfies the request in all but its install_dir.
func (i *Installer) currentElsewhere(ctx context.Context, inv inventory, r request) (installation, bool, error) {
	dir := InstallDirOf(inv.facts.Layout, r.settings.Current)
	if dir == "" || dir == inv.dir {
		return installation{}, false, nil
	}
	former, err := i.list(ctx, dir)
	running, ok := former.at(path.Dir(r.settings.Current))
	return running, ok && r.satisfiedBy(running), err
}

// relocate returns the desired state of the same etcd in another install_dir. Programs that are intact are copied from the
// host itself, since their origin may be gone or hold another build by now.
func (i *Installer) relocate(ctx context.Context, inv inventory, r request, from installation) (desiredState, currentState, error) {
	target, _ := inv.at(path.Join(inv.dir, path.Base(from.dir)))
	if target.files != nil {
		return i.keep(ctx, inv, r, target)
	}
	desired, source, err := i.keep(ctx, inv, r, from)
	if err != nil {
		return desiredState{}, currentState{}, err
	}
	if desired.bundle == nil {
		desired.copyOf = &source
	} else {
		desired.target.files = filesOf(desired.bundle)
	}
	current, err := i.observe(ctx, target)
	desired.target.dir = target.dir
	return desired, current, err
}

// copyForeign returns the desired state of a copy of another tool's etcd. The members then run the very same build, and
// no longer depend on that tool's files.
func (i *Installer) copyForeign(ctx context.Context, inv inventory, r request) (desiredState, currentState, error) {
	from := r.settings.Foreign
	server, err := i.Inspect(ctx, from.Server)
	if err != nil {
		return desiredState{}, currentState{}, err
	}
	source := currentState{programs: map[string]entry{}}
	entries, err := parallel.TryMap(release.Programs(), func(name string) (e entry, err error) {
		if e.path = path.Join(from.Directory, name); name == release.Server {
			e.path, e.file.SHA256 = from.Server, server.Digest
		} else if e.file.SHA256, err = i.digest(ctx, e.path, ""); err != nil {
			return e, host.UnlessAbsent(err)
		}
		// The size is only for the check of free space.
		e.info, _ = host.Follow(ctx, i.host, path.Join(from.Directory, name))
		e.exists = true
		return e, nil
	})
	if err != nil {
		return desiredState{}, currentState{}, err
	}
	for n, name := range release.Programs() {
		source.programs[name] = entries[n]
	}
	target, _ := inv.at(path.Join(inv.dir, server.Version.String()+"-"+source.files().id()))
	current, err := i.observe(ctx, target)
	target.files = source.files()
	return desiredState{target: target, copyOf: &source}, current, err
}

// copyProgram copies one program from elsewhere on the host.
func (i *Installer) copyProgram(ctx context.Context, desired desiredState, name, target string) error {
	source := desired.copyOf.programs[name].path
	if err := i.host.MkdirAll(ctx, path.Dir(target), programAccess); err != nil {
		return err
	}
	if _, err := i.host.Run(ctx, "sh", "-c", `cat -- "$1" >"$2" && chmod 755 -- "$2" && sync -d -- "$2"`, "sh", source, target); err != nil {
		return err
	}
	digest, err := i.host.Digest(ctx, target)
	if err == nil && digest != desired.target.files[name].SHA256 {
		return change.Errorf(change.Outdated, "%s changed during the run", source)
	}
	return err
}

// Vacate is Uninstall for an install_dir that a block has left. It also keeps whatever this run has asked for.
func (i *Installer) Vacate(ctx context.Context, former providers.Installation, keep []string) (change.Plan, error) {
	i.mu.Lock()
	keep = slices.Concat(keep, i.requested)
	i.mu.Unlock()
	return i.Uninstall(ctx, former, keep)
}
