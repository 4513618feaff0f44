package member

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/providers"
)

// Account is the user that a service runs as, or nil for the acting user.
func (m *Instance) Account(ctx context.Context, s providers.Service) (*converge.Account, error) {
	if s.User == "" {
		return nil, nil
	}
	return converge.LookUp(ctx, m.Machine, s.User)
}

// Define returns the changes that make the member's next start use s: its user,
// directories, files and definition.
func (m *Instance) Define(ctx context.Context, s providers.Service) ([]change.Change, error) {
	var account, files, directories, definition []change.Change
	var group errgroup.Group
	group.Go(func() (err error) {
		definition, err = m.Manager.Define(ctx, s)
		return err
	})
	group.Go(func() error {
		owner, err := m.Account(ctx, s)
		if err != nil {
			return err
		}
		account = owner.Plan(m.Machine)
		group.Go(func() (err error) {
			directories, err = m.planDirectories(ctx, s, owner)
			return err
		})
		files, err = m.planFiles(ctx, s, owner)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if len(definition) > 0 {
		// The description follows the definition, and is not news beside it.
		description := descriptionPath(m.Facts.Layout, m.Spec.Name)
		for i, c := range files {
			if c.Subject == description || c.Subject == path.Dir(description) {
				files[i].Summary = ""
			}
		}
	}
	if m.changesManager(s) {
		return slices.Concat(account, m.planRename(s), directories, files, definition), nil
	}
	return slices.Concat(m.planRename(s), account, directories, files, definition), nil
}

// PrepareHost creates the user and the directories of a member that the host has never had, ahead of its definition.
func (m *Instance) PrepareHost(ctx context.Context, s providers.Service) error {
	if m.Exists() || m.HasData {
		return nil
	}
	owner, err := m.Account(ctx, s)
	if err != nil {
		return err
	}
	directories, err := m.planDirectories(ctx, s, owner)
	if err != nil {
		return err
	}
	return change.Run(ctx, append(owner.Plan(m.Machine), directories...))
}

// planRename removes a definition under another name or manager, which would otherwise
// start a second etcd on the same data.
func (m *Instance) planRename(s providers.Service) []change.Change {
	moves := m.changesManager(s)
	if !m.State.Defined || (m.Current.Unit == s.Unit && !moves) || m.RunsAsFormer() {
		return nil
	}
	old := m.Current
	return []change.Change{{
		Kind: change.Configure, Subject: old.Unit,
		Summary: fmt.Sprintf("replace %s with %s", old.Unit, s.Unit),
		Do: func(ctx context.Context) error {
			if moves {
				if err := m.leaveManager(ctx, s); err != nil {
					return err
				}
			}
			if err := m.Manager.Remove(ctx, old); err != nil {
				return err
			}
			m.Current.Unit, m.Current.Image = s.Unit, s.Image
			// The removal took files that the two definitions share.
			return m.Redefine(ctx, s)
		},
	}}
}

// Redefine is Define as a part of a larger step.
func (m *Instance) Redefine(ctx context.Context, s providers.Service) error {
	changes, err := m.Define(ctx, s)
	if err != nil {
		return err
	}
	d := m.describe(s)
	if err := change.Run(ctx, changes); err != nil {
		return err
	}
	m.Description, m.Current = &d, s
	return nil
}

// CanDefineLive reports whether s can be defined while the old process runs on.
func (m *Instance) CanDefineLive(s providers.Service) bool {
	return m.Former == nil && !m.MovesData(s) && !m.changesManager(s) && (!m.State.Running || (m.Current.Unit == s.Unit && m.Current.User == s.User))
}

func (m *Instance) planFiles(ctx context.Context, s providers.Service, owner *converge.Account) ([]change.Change, error) {
	items := []converge.Item{
		converge.Directory{Path: m.Facts.Layout.Member(m.Spec.Name), Mode: 0o755},
		m.describe(s).file(m.Facts.Layout),
	}
	for _, key := range s.Keys {
		items = append(items, converge.Private{Path: key, Owner: owner})
	}
	if s.Config != nil {
		items = append(items, converge.File{Path: s.Config.Path, Content: []byte(s.Config.Content), Mode: 0o600, Owner: owner, Show: m.showConfig})
	}
	changes, err := converge.All(ctx, m.Machine, items...)
	if err != nil || m.Current.Config == nil || m.State.Foreign || (s.Config != nil && s.Config.Path == m.Current.Config.Path) {
		return changes, err
	}
	unused, err := converge.Absent(ctx, m.Machine, m.Current.Config.Path)
	return append(changes, unused...), err
}

// showConfig hides the secrets of a configuration file, whoever wrote it.
func (m *Instance) showConfig(content []byte) string {
	text, _ := converge.Unseal(content)
	lines := strings.SplitAfter(string(text), "\n")
	settings, _ := flags.ParseFile(text)
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		hide := strings.TrimSpace(key) == "password" || (strings.Contains(value, "://") && strings.Contains(value, "@"))
		for _, name := range settings.Set() {
			hide = hide || ((flags.IsSecret(name) || slices.Contains(m.everSensitive(), name)) && strings.Contains(value, settings.Text(name)))
		}
		if hide {
			lines[i] = key + ": " + secret.Hidden + "\n"
		}
	}
	return strings.Join(lines, "")
}

func (m *Instance) planDirectories(ctx context.Context, s providers.Service, owner *converge.Account) ([]change.Change, error) {
	data := converge.Directory{Path: s.DataDir, Mode: 0o700, Owner: owner}
	if m.Spec.Adopt != "" {
		// Another tool may keep programs or clients' certificates beside the data, whose own directories are private.
		if info, err := host.Follow(ctx, m.Machine, s.DataDir); err == nil {
			data.Mode |= info.Mode.Perm()
		}
	}
	items := []converge.Item{data}
	if owner != nil {
		items = append(items, ownedTree{path.Join(s.DataDir, "member"), owner}, ownedTree{path.Join(s.DataDir, "fixtures"), owner})
		if m.Relocated && s.WALDir == "" {
			items = append(items, ownedTree{s.WAL(), owner})
		}
	}
	if s.WALDir != "" {
		var parent converge.Item = converge.Directory{Path: path.Dir(s.WALDir), Mode: 0o700, Owner: owner}
		if !slices.ContainsFunc(s.Paths, func(p providers.Path) bool { return p.Path == path.Dir(s.WALDir) }) {
			parent = unlessPresent{path.Dir(s.WALDir), parent}
		}
		items = append(items, parent)
		if owner != nil {
			items = append(items, ownedTree{s.WALDir, owner})
		}
		items = append(items, converge.Directory{Path: s.WALDir, Mode: 0o700, Owner: owner})
	}
	for _, p := range s.Paths {
		if p.Writable && !p.Directory {
			// Rotation makes new files beside the log.
			items = append(items,
				unlessPresent{path.Dir(p.Path), converge.Directory{Path: path.Dir(p.Path), Mode: 0o750, Owner: owner}},
				unlessPresent{p.Path, converge.File{Path: p.Path, Mode: 0o640, Owner: owner}})
		}
	}
	return converge.All(ctx, m.Machine, items...)
}

// ownedTree is data that a former run_user wrote. chown changes the top last, so
// an interrupted one is noticed.
type ownedTree struct {
	path  string
	owner *converge.Account
}

func (t ownedTree) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	info, err := host.Follow(ctx, h, t.path)
	if err != nil || t.owner.Owns(info) {
		return nil, host.UnlessAbsent(err)
	}
	return []change.Change{{
		Kind: change.SetAccess, Subject: converge.TreeSubject + t.path,
		Summary: fmt.Sprintf("give the files in %s to %s", t.path, t.owner.Name),
		Do: func(ctx context.Context) error {
			ids, err := t.owner.IDs(ctx, h)
			if err != nil {
				return err
			}
			return chownTrees(ctx, h, ids, t.path)
		},
	}}, nil
}

func chownTrees(ctx context.Context, h host.Host, ids *host.Owner, trees ...string) error {
	_, err := h.Run(ctx, append([]string{"chown", "-R", "-H", fmt.Sprintf("%d:%d", ids.UID, ids.GID)}, trees...)...)
	return err
}

// unlessPresent is something that etcd needs, and that may be the operator's.
type unlessPresent struct {
	path string
	item converge.Item
}

func (u unlessPresent) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	if there, err := host.Exists(ctx, h, u.path); there || err != nil {
		return nil, err
	}
	return u.item.Plan(ctx, h)
}

// RestartDiff shows what a restart as s changes: the files that it writes or,
// where those are written already, the process's settings.
func (m *Instance) RestartDiff(s providers.Service, define []change.Change) string {
	var diff strings.Builder
	for _, c := range define {
		diff.WriteString(c.Diff)
	}
	if diff.Len() > 0 || len(m.State.Argv) == 0 {
		return diff.String()
	}
	show := func(program string, settings flags.Settings) string {
		text := program + "\n"
		for _, name := range settings.Set() {
			if !flags.IsSecret(name) && !slices.Contains(m.everSensitive(), name) && !strings.HasPrefix(name, "initial_cluster") {
				text += name + " = " + settings.Text(name) + "\n"
			}
		}
		return text
	}
	return converge.Diff("process of "+s.Unit, show(m.State.Argv[0], m.CurrentSettings), show(s.Program, s.Settings()))
}
