package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/secret"
	"github.com/etcdform/etcdform/providers"
)

// adopt fills Current from a definition that has no description: one that another
// tool wrote, or whose description was lost.
func (m *Instance) adopt(ctx context.Context) error {
	s := &m.Current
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
		content, err := m.Machine.ReadFile(ctx, file)
		if err == nil {
			_, err = flags.ParseFile(content)
		}
		if err != nil && m.State.Foreign {
			return change.Refuse("%s starts from %s, which cannot be read: %v", s.Unit, file, err)
		}
		s.Config = &providers.ConfigFile{Path: file, Content: string(content)}
	}
	settings := SettingsOf(*s)
	data, wal := cmp.Or(settings.Text("data_dir"), cmp.Or(settings.Text("name"), "default")+".etcd"), settings.Text("wal_dir")
	s.Paths = usedPaths(settings)
	if isolation != nil {
		return m.adoptContainer(ctx, isolation, data, wal)
	}
	// etcd resolves a relative directory against its own, which for a unit is /.
	s.DataDir = path.Join("/", data)
	if wal != "" {
		s.WALDir = path.Join("/", wal)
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
	if !m.State.Foreign || m.Description != nil {
		return nil
	}
	version := desired.Version
	if v := m.Version(); v != nil {
		version = *v
	}
	lines := append(m.CurrentSettings.Omitted(settings, version), omittedNetwork(m.Current.Container, m.Spec.Container)...)
	if name := cmp.Or(m.CurrentSettings.Text("name"), "default"); name != m.Spec.NodeName() {
		lines = append(lines, fmt.Sprintf("node_name = %q", name))
	}
	if m.Spec.RunUser == "" && !m.Current.Contained() && m.Current.User != "" && m.Current.User != desired.User {
		lines = append(lines, fmt.Sprintf("run_user = %q", m.Current.User))
	}
	for _, name := range proxyVariables {
		value, set := lookup(m.Current.Env, name)
		if _, kept := lookup(desired.Env, name); set && !kept {
			if strings.Contains(value, "@") {
				value = secret.Hidden
			}
			lines = append(lines, fmt.Sprintf("%s = %q", strings.ToLower(name), value))
		}
	}
	if len(m.unknownArgs) > 0 && len(m.Spec.ExtraFlags) == 0 {
		lines = append(lines, "extra_flags = "+hclList(m.unknownArgs))
	}
	if len(lines) == 0 {
		return nil
	}
	return change.Refuse("%s was set up by another tool, with settings that the files leave out. "+
		"To take it over, add these lines, with the values that you need:\n  %s",
		m.Current.Unit, strings.Join(lines, "\n  "))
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
