package systemd

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// A ForeignUnit is a service that another tool may have written.
type ForeignUnit struct {
	// Name has the suffix, and is empty if there is no such unit.
	Name, File string
	// Ours is true if etcdform wrote File.
	Ours bool
	// Active includes a unit that is starting or stopping, and Queued is true of one that waits to.
	Active, Queued, Crashed, Enabled bool
	MainPID                          int
	Type, Restart                    string

	// Argv, Env, User and WorkDir are what the next start would have.
	Argv, Env        []string
	User, WorkDir    string
	EnvironmentFiles []string
	// Directives are those of File and of its drop-ins, in order, without their sections.
	Directives []providers.UnitOption

	// RequiredBy have Requires= on the unit. BoundBy stop whenever the unit does.
	RequiredBy, BoundBy []string
	aliases             []string
}

// ReadForeign describes a unit by its full name.
func (m *Manager) ReadForeign(ctx context.Context, name string) (ForeignUnit, error) {
	st, fileState, err := m.bus.unit(ctx, name)
	if err != nil || (st.load != "loaded" && st.down()) {
		return ForeignUnit{}, err
	}
	u := ForeignUnit{
		Name: st.id, File: st.fragment, Active: !st.down(), Queued: st.hasJob, Crashed: st.crashed(), Enabled: fileState == "enabled", MainPID: st.pid,
		Type: st.kind, Restart: st.restart, EnvironmentFiles: st.environmentFiles, BoundBy: st.boundBy,
		RequiredBy: slices.DeleteFunc(st.requiredBy, func(other string) bool { return path.Ext(other) == ".target" }),
		aliases:    slices.DeleteFunc(st.names, func(alias string) bool { return alias == st.id }),
	}
	var state providers.State
	defined := make(chan error, 1)
	go func() { defined <- m.observeDefinition(ctx, st, &state) }()
	files, err := parallel.TryMap(append([]string{st.fragment}, st.dropIns...), func(file string) ([]byte, error) {
		if file == "" {
			return nil, nil
		}
		text, _, err := m.readUnit(ctx, file)
		return text, err
	})
	if definitionErr := <-defined; err == nil {
		err = definitionErr
	}
	u.Argv, u.Env, u.User, u.WorkDir = state.Argv, state.Env, state.User, state.WorkDir
	u.Ours = bytes.HasPrefix(files[0], []byte(header))
	for _, file := range files {
		for name, value := range directives(string(file)) {
			u.Directives = append(u.Directives, providers.UnitOption{Name: name, Value: value})
		}
	}
	return u, err
}

// workDir is where a unit's process starts. systemd shows a directory that may be missing with a mark before it.
func (m *Manager) workDir(ctx context.Context, st status) (string, error) {
	dir := strings.TrimLeft(st.workDir, "!-")
	if dir != "~" {
		return path.Join("/", dir), nil
	} else if st.user == "" {
		return "/root", nil
	}
	const homeField = 5
	entry, err := m.host.Run(ctx, "getent", "passwd", st.user)
	if fields := strings.Split(string(entry), ":"); len(fields) > homeField {
		return fields[homeField], nil
	}
	return "", fmt.Errorf("find the home of %s: %w", st.user, err)
}

// ServicesNamed returns the services whose names hold a word, whether they have a file or are instances that are enabled.
func (m *Manager) ServicesNamed(ctx context.Context, word string) ([]string, error) {
	const list = `for file in /etc/systemd/system/*"$1"*.service /etc/systemd/system/*.wants/*"$1"*.service \
	/usr/lib/systemd/system/*"$1"*.service /lib/systemd/system/*"$1"*.service; do [ ! -e "$file" ] || echo "${file##*/}"; done`
	out, err := m.host.Run(ctx, "sh", "-c", list, "sh", word)
	names := slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { _, err := ParseUnit(name); return err != nil })
	slices.Sort(names)
	return slices.Compact(names), err
}

// Links returns what `systemctl disable` would remove.
func (m *Manager) Links(ctx context.Context, u ForeignUnit) ([]string, error) {
	const list = `cd "$1" && unit=$2 && shift 2 && for link in *.wants/"$unit" *.requires/"$unit" "$@"; do [ ! -L "$link" ] || echo "$link"; done`
	out, err := m.host.Run(ctx, append([]string{"sh", "-c", list, "sh", unitDirectory, u.Name}, u.aliases...)...)
	var links []string
	for _, link := range strings.Fields(string(out)) {
		links = append(links, path.Join(unitDirectory, link))
	}
	return links, err
}

// LocalFiles returns those of the administrator's file and drop-in directory of a unit that exist.
func (m *Manager) LocalFiles(ctx context.Context, unit string) ([]string, error) {
	files, err := parallel.TryMap([]string{path.Join(unitDirectory, unit), path.Dir(BlockFile(unit))}, func(file string) (string, error) {
		if there, err := host.Exists(ctx, m.host, file); !there {
			return "", err
		}
		return file, nil
	})
	return slices.DeleteFunc(files, func(file string) bool { return file == "" }), err
}

// IgnoreDropIns leaves a unit's own drop-ins out of all checks, since they are moved away before etcdform's unit gets that name.
func (m *Manager) IgnoreDropIns(unit string) { m.ignored.Store(path.Dir(BlockFile(unit)), true) }

// BlockFile is the drop-in that keeps a unit from starting. Unlike a mask it outlasts a tool that writes the unit again,
// and it lets the units that require this one start.
func BlockFile(unit string) string {
	return path.Join(unitDirectory, unit+".d", "zz-etcdform.conf")
}

// Block is the content of BlockFile. It also clears the commands that run at a stop, which may remove the member or its data.
func Block(unit, member string) []byte {
	return fmt.Appendf(nil, "%s It runs this etcd now, as member %s, so this unit must not start.\n"+
		"[Unit]\nConditionPathExists=!%s\n\n[Service]\nExecStop=\nExecStopPost=\nTimeoutStopSec=%.0f\n",
		header, member, bare(BlockFile(unit)), providers.StopTimeout.Seconds())
}

// Reload has systemd read all units again.
func (m *Manager) Reload(ctx context.Context) error { return m.bus.reload(ctx) }

// StopForeign stops a unit, and leaves running the units that require it.
func (m *Manager) StopForeign(ctx context.Context, unit string) error {
	return m.stopUnit(ctx, unit, "ignore-dependencies")
}

// StartForeign does not wait for the unit to be ready.
func (m *Manager) StartForeign(ctx context.Context, unit string) error {
	if err := m.resetFailed(ctx, unit); err != nil {
		return err
	}
	return m.requestStart(ctx, unit)
}
