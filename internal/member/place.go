package member

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// place decides every path that etcd writes to.
func (m *Instance) place(ctx context.Context, settings flags.Settings, desired *Desired) (flags.Settings, error) {
	layout := m.Facts.Layout
	desired.DataDir, desired.WALDir = m.directories()
	for _, p := range settings.Paths() {
		if p.Writable && layout.Path(p.Path) != p.Path && layout.Root != "" {
			desired.remark("%s %s is kept under %s", p.Setting, p.Path, layout.Root)
			items := settings.List(p.Setting)
			if at := slices.Index(items, p.Path); at >= 0 && !p.Directory {
				items[at] = layout.Path(p.Path)
				settings = settings.With(p.Setting, strings.Join(items, ","))
			}
		}
	}
	seen := desired.DataDir
	if desired.Contained() {
		if m.Spec.HostDataPath != "" {
			seen = cmp.Or(settings.Text("data_dir"), seen)
		}
		desired.Container.DataDir = seen
	}
	settings = settings.With("data_dir", seen)
	desired.Paths = usedPaths(settings)
	if desired.WALDir != "" {
		if err := m.placeWAL(ctx, desired); err != nil {
			return settings, err
		}
		settings = settings.With("wal_dir", desired.WALDir)
	}
	desired.LowPort = slices.ContainsFunc(spec.Listeners(settings), func(l spec.Listener) bool { return l.Port < 1024 })
	return settings, nil
}

// placeWAL works around how etcd creates its log: in a directory beside wal_dir,
// which then replaces wal_dir and all that is in it. That needs a parent that etcd
// can write to, and an empty wal_dir that is no mount point; elsewhere the log
// goes one level down.
func (m *Instance) placeWAL(ctx context.Context, desired *Desired) error {
	given, nested := desired.WALDir, path.Join(desired.WALDir, "wal")
	if names, err := m.Machine.ReadDir(ctx, given); host.UnlessAbsent(err) != nil || slices.ContainsFunc(names, providers.IsWAL) {
		return err
	} else if len(names) > 0 || desired.Contained() {
		desired.WALDir = nested
	} else if desired.User != "" && desired.User != "root" && path.Dir(given) != desired.DataDir {
		owner, err := m.Account(ctx, desired.Service)
		if err != nil {
			return err
		}
		if parent, err := host.Follow(ctx, m.Machine, path.Dir(given)); host.UnlessAbsent(err) != nil {
			return err
		} else if (err == nil && !owner.Owns(parent)) || host.Within(desired.DataDir, path.Dir(given)) {
			desired.WALDir = nested
		}
	}
	if desired.WALDir == nested {
		desired.Paths = append(desired.Paths, providers.Path{Path: given, Directory: true, Writable: true})
		if !m.HasData {
			desired.remark("the log goes in %s, since etcd must be able to replace its directory", nested)
		}
	}
	return nil
}

func usedPaths(settings flags.Settings) (paths []providers.Path) {
	for _, p := range settings.Paths() {
		used := providers.Path{Path: p.Path, Directory: p.Directory, Writable: p.Writable}
		if p.Setting != "data_dir" && p.Setting != "wal_dir" && !slices.Contains(paths, used) {
			paths = append(paths, used)
		}
	}
	return paths
}
