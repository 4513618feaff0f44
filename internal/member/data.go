package member

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/mounts"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// place decides every path that etcd writes to.
func (m *Instance) place(ctx context.Context, settings flags.Settings, desired *Desired) (flags.Settings, error) {
	layout := m.Facts.Layout
	desired.DataDir, desired.WALDir = m.directories()
	for _, p := range settings.Paths() {
		if p.Writable && layout.Path(p.Path) != p.Path && layout.Root != "" {
			desired.Notes.Addf(change.Remark, "%s %s is kept under %s", p.Setting, p.Path, layout.Root)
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
	} else if len(names) > 0 || desired.Contained() || (err == nil && isMountPoint(ctx, m.Machine, given)) {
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
			desired.Notes.Addf(change.Remark, "the log goes in %s, since etcd must be able to replace its directory", nested)
		}
	}
	return nil
}

// isMountPoint finds a disk that has no lost+found, such as one with XFS.
func isMountPoint(ctx context.Context, h host.Host, dir string) bool {
	mount, _ := mounts.Holding(ctx, h, dir)
	return mount.Point == dir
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

// Log is the member's Raft log.
func (m *Instance) Log() raftlog.Files {
	return raftlog.Files{Host: m.Machine, DataDir: m.Current.DataDir, WALDir: m.Current.WAL()}
}

// findMovedData looks for a stopped member's database and log where the files now put them, and where the operator
// was last told to move them. Only one of the two may have been moved so far.
func (m *Instance) findMovedData(ctx context.Context) error {
	data, wal := m.directories()
	dataDirs, wals := []string{m.Current.DataDir, data}, []string{m.Current.WALDir, wal}
	if wal != "" {
		wals = append(wals, path.Join(wal, "wal"), "")
	}
	if to := m.Description.Copying; to != (Directories{}) {
		// Only a finished copy has these names. That copy comes before the directories that the files name by now.
		dataDirs, wals = []string{to.Data, m.Current.DataDir}, []string{to.WAL, m.Current.WALDir}
	}
	if link, err := m.Machine.Stat(ctx, m.moveLink("data")); host.UnlessAbsent(err) != nil {
		return err
	} else if link.Link != "" {
		dataDirs = append(dataDirs, link.Link)
	}
	if link, err := m.Machine.Stat(ctx, m.moveLink("log")); host.UnlessAbsent(err) != nil {
		return err
	} else if link.Link != "" {
		wals = append(wals, "", link.Link)
	}
	for _, dataDir := range slices.Compact(dataDirs) {
		for _, walDir := range slices.Compact(wals) {
			if dataDir == m.Current.DataDir && walDir == m.Current.WALDir {
				continue
			}
			s := m.Current
			s.DataDir, s.WALDir = dataDir, walDir
			if found, err := providers.HasData(ctx, m.Machine, s); err != nil {
				return err
			} else if found {
				m.Current, m.HasData, m.Relocated = s, true, true
				// No earlier definition would find the data.
				m.ForgetPrevious()
				return nil
			}
		}
	}
	return nil
}

// moveLink points to where the "data" or the "log" was moved by hand. The files may no longer say so by the next run.
func (m *Instance) moveLink(what string) string {
	return path.Join(m.Facts.Layout.Member(m.Spec.Name), what+"-moved-to")
}

// WithCurrentDirectories is the member as if the files named the directories that its data is in.
func (m *Instance) WithCurrentDirectories() *Instance {
	there, spec := *m, *m.Spec
	there.Spec, spec.Settings = &spec, spec.Settings.Without("data_dir", "wal_dir")
	if m.Current.WALDir != "" {
		spec.Settings = spec.Settings.With("wal_dir", m.Current.WALDir)
	}
	if m.Description != nil && m.Description.Home.DataDir != "" {
		spec.Settings = spec.Settings.With("data_dir", m.Current.DataDir)
	}
	if spec.HostDataPath != "" {
		spec.HostDataPath = m.Current.DataDir
	}
	return &there
}

// DataMove is the refusal to point a member at directories that its data is not in yet.
type DataMove struct{ text string }

func (d *DataMove) Error() string { return d.text }

// checkDirectories refuses to point a member that has data anywhere else.
func (m *Instance) checkDirectories(ctx context.Context, desired providers.Service) error {
	current := m.Current
	if !m.Exists() || m.Relocated || desired.DataDir != current.DataDir {
		if err := checkOverlap(ctx, m.Machine, desired); err != nil {
			return err
		}
	}
	if m.mayMoveData() && m.MovesData(desired) {
		return m.checkMove(ctx, desired)
	}
	const advice = "%s would change from %s, which holds the member's %s, to %s. Keep the old one, or move it yourself, one member at a time. " +
		"To move it, run this as root on %s, and then apply again:\n  %s"
	refuse := func(setting, what, from, to, source string) error {
		command := fmt.Sprintf("mkdir -p %s && mv %s %[1]s/", sh.QuoteIfNeeded(to), source)
		if m.Description != nil {
			command = fmt.Sprintf("ln -sfn %s %s && %s", sh.QuoteIfNeeded(to), sh.QuoteIfNeeded(m.moveLink(what)), command)
		}
		text := fmt.Sprintf(advice, setting, from, what, to, m.Machine.Name(), m.afterStop(command))
		if m.Spec.Cluster != "" && !m.Spec.AllowMove {
			text += "\nOr set allow_move = true in the cluster, and apply moves it"
		}
		return change.Refuse("%w", &DataMove{text})
	}
	switch {
	case !m.HasData && !m.State.Running:
	case desired.DataDir != current.DataDir:
		// Snapshots and renamed data go along, or destroy would not find them.
		entries, err := etcdEntries(ctx, m.Machine, providers.Service{DataDir: current.DataDir})
		if err != nil {
			return err
		}
		for i, entry := range entries {
			entries[i] = sh.QuoteIfNeeded(entry)
		}
		setting := "data_dir"
		if desired.Contained() {
			setting = "the data directory (host_data_path)"
		}
		source := cmp.Or(strings.Join(entries, " "), sh.QuoteIfNeeded(path.Join(current.DataDir, "member")))
		return refuse(setting, "data", current.DataDir, desired.DataDir, source)
	case desired.WAL() != current.WAL():
		return refuse("wal_dir", "log", current.WAL(), desired.WAL(), sh.QuoteIfNeeded(current.WAL())+"/*.wal")
	}
	return nil
}

func checkOverlap(ctx context.Context, h host.Host, desired providers.Service) error {
	others, err := Describe(ctx, h)
	for _, other := range others {
		dir := other.Service.DataDir
		if !other.Removed && other.Service.Name != desired.Name && (host.Within(dir, desired.DataDir) || host.Within(desired.DataDir, dir)) {
			return change.Refuse("the data directory %s overlaps %s, which belongs to member %s: give each member its own data_dir",
				desired.DataDir, dir, other.Service.Name)
		}
	}
	return err
}

// afterStop is a shell command that stops the member first.
func (m *Instance) afterStop(command string) string {
	switch stop := m.CurrentProperties().StopCommand; {
	case stop != "" && m.State.Defined:
		return stop + " " + m.Current.Unit + " && " + command
	case m.State.Running:
		return fmt.Sprintf("kill -CONT %d && kill %[1]d && while ps -o stat= -p %[1]d | grep -qv Z; do sleep 1; done && %s", m.State.PID, command)
	}
	return command
}
