package member

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// PlanStop returns the changes that stop the member until it is started again,
// reboots included.
func (m *Instance) PlanStop() []change.Change {
	if !m.State.Running && !m.State.Starting && !m.State.Enabled && !m.State.Crashed {
		return nil
	}
	return []change.Change{{
		Kind: change.Stop, Subject: m.Current.Unit, Stops: true,
		Summary: "stop " + m.Current.Unit,
		Do: func(ctx context.Context) error {
			if err := m.SetManual(ctx, true); err != nil {
				return err
			}
			return m.Stop(ctx)
		},
	}}
}

// SetManual keeps the member's manager from starting it, at boot or after a crash, or allows that again.
func (m *Instance) SetManual(ctx context.Context, manual bool) error {
	// Another tool's definition is not ours to rewrite.
	if m.State.Foreign || m.Description == nil {
		return nil
	}
	s := m.Current
	if m.Relocated {
		// The guard must check the directories that the arguments name.
		s = m.Description.Service
	}
	s.Manual = manual
	return m.Redefine(ctx, s)
}

// PlanRemove returns the changes that remove the member's definition. Its data,
// its guard and its description stay, so that it can be brought back.
func (m *Instance) PlanRemove() []change.Change {
	if !m.State.Defined && !m.State.Running && (m.Description == nil || m.Description.Removed) {
		return nil
	}
	return []change.Change{{
		Kind: change.Uninstall, Subject: m.Current.Unit, Stops: m.State.Running,
		Summary: "stop and remove " + m.Current.Unit, Do: m.Remove,
	}}
}

// Remove is PlanRemove's step.
func (m *Instance) Remove(ctx context.Context) error {
	if err := m.DisarmFormer(ctx); err != nil {
		return err
	}
	if m.Description == nil && m.Exists() {
		// Only the definition says where the data is.
		if err := converge.Apply(ctx, m.Machine, m.describe(m.Current).file(m.Facts.Layout)); err != nil {
			return err
		}
	}
	if err := m.Manager.Remove(ctx, m.Current); err != nil {
		return err
	}
	if m.Current.Config != nil {
		if err := m.Machine.RemoveAll(ctx, m.Current.Config.Path); err != nil {
			return err
		}
	}
	return m.amend(ctx, func(d *Description) { d.Removed, d.Previous = true, nil })
}

const renamedMark = ".aside-"

func renamedSuffix() string { return renamedMark + time.Now().UTC().Format("20060102-150405.000") }

// StagedSuffix marks data that a restore has uploaded, or a move has copied, and not yet put in place.
const StagedSuffix = renamedMark + "staged"

// etcdEntries returns what etcd, or RenameData, put in the member's directories.
// Nothing else is ever deleted: a data directory may be a mount point, or shared
// by mistake with something else.
func etcdEntries(ctx context.Context, h host.Host, s providers.Service) (entries []string, err error) {
	collect := func(dir string, ours ...string) error {
		names, err := h.ReadDir(ctx, dir)
		for _, name := range names {
			if base, _, _ := strings.Cut(name, renamedMark); slices.Contains(ours, base) {
				entries = append(entries, path.Join(dir, name))
			}
		}
		return host.UnlessAbsent(err)
	}
	if err := collect(s.DataDir, "member", "proxy", "fixtures", "snapshots"); err != nil || s.WALDir == "" {
		return entries, err
	}
	if err := collect(path.Dir(s.WALDir), path.Base(s.WALDir)); err != nil {
		return nil, err
	}
	names, err := h.ReadDir(ctx, s.WALDir)
	if !slices.ContainsFunc(names, providers.IsWAL) {
		entries = slices.DeleteFunc(entries, func(e string) bool { return e == s.WALDir })
	}
	return entries, host.UnlessAbsent(err)
}

// PlanDeleteData returns the change that deletes the member's data and all that
// the host knows of it.
func (m *Instance) PlanDeleteData(ctx context.Context) ([]change.Change, error) {
	layout := m.Facts.Layout
	known, err := converge.Absent(ctx, m.Machine, layout.Member(m.Spec.Name))
	if err != nil || (len(known) == 0 && !m.Exists() && !m.HasData) {
		return nil, err
	}
	return []change.Change{{
		Kind: change.DeleteData, Subject: m.Current.DataDir,
		Summary: "delete the data in " + m.Current.DataDir,
		Do: func(ctx context.Context) error {
			entries, err := m.usedEntries(ctx)
			if err != nil {
				return err
			}
			// The description goes last: it is how a second try finds the data.
			if err := converge.Remove(ctx, m.Machine, append(entries, layout.Member(m.Spec.Name))...); err != nil {
				return err
			}
			return host.RemoveEmpty(ctx, m.Machine, m.emptiable()...)
		},
	}}, nil
}

// emptiable lists the directories that etcdform made for the member, deepest first.
func (m *Instance) emptiable() []string {
	layout := m.Facts.Layout
	dirs := []string{m.Current.DataDir, path.Dir(layout.Data(m.Spec.Name)), layout.Members()}
	if m.Current.WALDir != "" {
		dirs = slices.Insert(dirs, 0, m.Current.WALDir)
	}
	for _, p := range m.Current.Paths {
		if p.Directory {
			dirs = slices.Insert(dirs, 1, p.Path)
		}
	}
	for _, dir := range slices.Clone(dirs) {
		dirs = append(dirs, layout.Upwards(path.Dir(dir))...)
	}
	return dirs
}

// RenameData renames the stopped member's data, so that it starts empty and
// nothing is lost. It does the same in the directories of next, the service that is to start.
func (m *Instance) RenameData(ctx context.Context, next ...providers.Service) error {
	suffix := renamedSuffix()
	for _, s := range append([]providers.Service{m.Current}, next...) {
		entries, err := etcdEntries(ctx, m.Machine, s)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if path.Base(entry) == "member" || entry == s.WALDir {
				if err := m.Machine.Rename(ctx, entry, entry+suffix); err != nil {
					return fmt.Errorf("rename the data: %w", err)
				}
			}
		}
	}
	m.HasData = false
	return nil
}

// RenameCommand is a shell command that stops the member, and does what RenameData does.
func (m *Instance) RenameCommand() string {
	var moves []string
	for _, dir := range []string{path.Join(m.Current.DataDir, "member"), m.Current.WALDir} {
		if dir != "" {
			moves = append(moves, fmt.Sprintf("mv %s %[1]s%s$(date -u +%%Y%%m%%d-%%H%%M%%S)", sh.QuoteIfNeeded(dir), renamedMark))
		}
	}
	return m.afterStop(strings.Join(moves, " && "))
}

// RenamedData returns the database that RenameData has renamed last, or "", and the directory of its log.
func (m *Instance) RenamedData(ctx context.Context) (database, log string, err error) {
	entries, err := etcdEntries(ctx, m.Machine, m.Current)
	entries = slices.DeleteFunc(entries, func(entry string) bool { return strings.HasSuffix(entry, StagedSuffix) })
	member := path.Join(m.Current.DataDir, "member")
	var suffix string
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry, member+renamedMark); ok {
			suffix = max(suffix, renamedMark+rest)
		}
	}
	if suffix == "" {
		return "", "", err
	}
	database, log = path.Join(member+suffix, "snap/db"), path.Join(member+suffix, "wal")
	if wal := m.Current.WALDir; wal != "" {
		// A log of its own is renamed second: by the same run, by a later one, or not yet.
		log = wal
		if at := slices.IndexFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, wal+renamedMark) && entry >= wal+suffix }); at >= 0 {
			log = entries[at]
		}
	}
	return database, log, err
}

// NotePeers leaves on the host of a member that is leaving where its cluster goes on.
func (m *Instance) NotePeers(ctx context.Context, peerURLs []string) error {
	return m.amend(ctx, func(d *Description) { d.Peers = peerURLs })
}

// InUse returns the programs and images of a host's members, except for those
// that are leaving.
func InUse(ctx context.Context, machine *resolve.Machine, leaving func(*Description) bool) (used []string, err error) {
	members, err := Describe(ctx, machine)
	for _, d := range members {
		if d.Removed || leaving(d) {
			continue
		}
		for _, s := range []*providers.Service{&d.Service, d.Previous} {
			if s != nil {
				used = append(used, cmp.Or(s.Image, s.Program))
			}
		}
	}
	return used, err
}

// Installed returns the installations that the member has been given.
func (m *Instance) Installed() (all []providers.Installation) {
	desired, _, _ := m.request()
	var versions []semver.Version
	if m.Description != nil {
		versions = m.Description.Versions
	}
	if v := desired.Version; v != nil && !slices.Contains(versions, *v) {
		versions = append(slices.Clone(versions), *v)
	}
	for _, v := range versions {
		all = append(all, providers.Installation{Version: &v, BinDir: desired.BinDir, Repo: desired.Repo})
	}
	if desired.Tag != "" || (len(all) == 0 && m.Spec.MayInstall) {
		all = append(all, providers.Installation{BinDir: desired.BinDir, Repo: desired.Repo, Tag: desired.Tag, Source: desired.Source})
	}
	return all
}
