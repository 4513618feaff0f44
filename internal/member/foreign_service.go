package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/providers"
)

// adopt fills Current from a definition that has no description: one that another
// tool wrote, or whose description was lost.
func (m *Instance) adopt(ctx context.Context) error {
	s := &m.Current
	if c, ok := (foreign.Command{Argv: m.State.Argv, Env: m.State.Env, Dir: m.State.WorkDir}).Unwrap(); ok && m.State.Foreign {
		m.State.Argv, m.State.Env, m.State.WorkDir = c.Argv, c.Env, c.Dir
	}
	s.Program, s.Args, s.User, s.Image = m.State.Argv[0], m.State.Argv[1:], m.State.User, m.State.Image
	s.Env = slices.DeleteFunc(slices.Clone(m.State.Env), func(entry string) bool { return !concernsEtcd(entry) })
	isolation := m.Manager.Properties().Isolation
	var file string
	_, file, m.unknownArgs = flags.ParseCommand(s.Args, s.Env)
	if file != "" && isolation != nil {
		var err error
		if file, err = isolation.HostPath(s.Unit, m.State, "configuration", file); err != nil {
			return err
		}
	}
	if file != "" {
		file = m.State.Abs(file)
		content, err := m.Machine.ReadFile(ctx, file)
		if err == nil {
			_, err = flags.ParseFile(content)
		}
		if err != nil && m.State.Foreign {
			return change.Refuse("%s starts from %s, which cannot be read: %v", s.Unit, file, err)
		}
		s.Config = &providers.ConfigFile{Path: file, Content: string(content)}
	}
	settings := s.Settings()
	data, wal := cmp.Or(settings.Text("data_dir"), cmp.Or(settings.Text("name"), "default")+".etcd"), settings.Text("wal_dir")
	s.Paths = usedPaths(settings)
	if isolation != nil {
		return m.adoptContainer(ctx, isolation, data, wal)
	}
	s.DataDir = m.State.Abs(data)
	if wal != "" {
		s.WALDir = m.State.Abs(wal)
	}
	installed, err := m.Machine.Binary.Inspect(ctx, s.Program)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s runs %s: %w", s.Unit, s.Program, err)
	}
	s.Version = installed.Version
	return nil
}

// proxyVariables are the cookbook's properties that are not flags.
var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

func concernsEtcd(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "ETCD_") || strings.HasPrefix(name, "ETCDFORM_") || slices.Contains(proxyVariables, name)
}

// checkTakeover refuses to replace another tool's definition with one that says
// less, since the member would lose settings that nobody asked to drop.
func (m *Instance) checkTakeover(settings flags.Settings, desired providers.Service) error {
	if !m.State.Foreign || m.Description != nil || m.Former != nil {
		return nil
	}
	current := m.CurrentSettings
	if m.Spec.Cluster != "" {
		// A cluster takes none of these.
		current = current.Without(slices.DeleteFunc(current.Set(), func(name string) bool { return !flags.IsBootstrap(name) })...)
	}
	lines := m.omitted(current, settings, desired.Version, desired.User)
	if len(lines) == 0 {
		return nil
	}
	return change.Refuse("%s was set up by another tool, with settings that the files leave out. "+
		"To take it over, add these lines, with the values that you need:\n  %s",
		m.Current.Unit, strings.Join(lines, "\n  "))
}

// Omits reports whether the files leave out a setting of the member that is to be taken over.
func (m *Instance) Omits(settings flags.Settings) bool {
	user := defaultUser
	if m.Current.User == "root" {
		// The plan lists this change of user, and a rollback undoes it.
		user = m.Current.User
	}
	m.unknownArgs = m.Former.Found.UnknownFlags
	return len(m.omitted(m.CurrentSettings, settings, semver.Version{Major: 3, Minor: 5}, user)) > 0
}

// omitted returns the lines that the files lack. version counts only where the member's own is not known.
func (m *Instance) omitted(current, settings flags.Settings, version semver.Version, user string) []string {
	if v := m.Version(); v != nil {
		version = *v
	}
	lines := append(current.Omitted(settings, version), omittedNetwork(m.Current.Container, m.Spec.Container)...)
	if name := cmp.Or(m.CurrentSettings.Text("name"), "default"); name != m.Spec.NodeName() {
		lines = append(lines, fmt.Sprintf("node_name = %q", name))
	}
	if m.Spec.RunUser == "" && !m.Current.Contained() && m.Current.User != "" && m.Current.User != user {
		lines = append(lines, fmt.Sprintf("run_user = %q", m.Current.User))
	}
	for _, name := range proxyVariables {
		value, set := lookup(m.Current.Env, name)
		if _, kept := lookup(m.Spec.Env, name); set && !kept {
			if strings.Contains(value, "@") {
				value = secret.Hidden
			}
			lines = append(lines, fmt.Sprintf("%s = %q", strings.ToLower(name), value))
		}
	}
	if len(m.unknownArgs) > 0 && len(m.Spec.ExtraFlags) == 0 {
		lines = append(lines, "extra_flags = "+hclList(m.unknownArgs))
	}
	return lines
}

func hclList(items []string) string {
	values := make([]cty.Value, len(items))
	for i, item := range items {
		values[i] = cty.StringVal(item)
	}
	return string(hclwrite.TokensForValue(cty.TupleVal(values)).Bytes())
}

func lookup(env []string, name string) (string, bool) {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
