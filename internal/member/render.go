package member

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Desired is a member's service as the files ask for it.
type Desired struct {
	providers.Service
	Etcd  providers.Etcd
	Notes []change.Note
}

// Render turns settings into the service that runs etcd with them, and refuses
// one that would cost the member its data. coming holds the files that the same
// plan writes, by path.
func (m *Instance) Render(ctx context.Context, etcd providers.Etcd, settings flags.Settings, coming map[string][]byte) (Desired, error) {
	w := Desired{Etcd: etcd, Service: providers.Service{
		Name: m.Spec.Name, Unit: m.Spec.Unit(), Version: etcd.Version, Program: etcd.Program, Image: etcd.Image,
		UnitOptions: m.Spec.UnitOptions, Container: m.Spec.Container, Env: slices.Clone(m.Spec.Env),
	}}
	if err := m.checkManagerAttributes(); err != nil {
		return w, err
	}
	if err := m.checkReachable(settings); err != nil {
		return w, err
	}
	var err error
	if w.User, err = m.user(ctx); err != nil {
		return w, err
	}
	if settings, err = m.place(ctx, settings, &w); err != nil {
		return w, err
	}
	if err := m.checkDirectories(ctx, w.Service); err != nil {
		return w, err
	}
	if err := m.renderSettings(settings, &w); err != nil {
		return w, err
	}
	if err := m.checkConfigFile(ctx, w.Service); err != nil {
		return w, err
	}
	trust, err := m.readTrust(ctx, settings, coming)
	if err != nil {
		return w, err
	}
	w.Env = append(w.Env, fingerprintVariable+"="+fingerprint(w.Service, trust))
	if etcd.Digest != "" {
		w.Env = append(w.Env, programVariable+"="+etcd.Digest)
	}
	return w, m.checkTakeover(settings, w.Service)
}

// checkManagerAttributes covers the members whose manager only the host decides.
func (m *Instance) checkManagerAttributes() error {
	manager := m.Choice.Manager
	inDocker, install := manager == providers.Docker, m.Spec.Installation
	for _, group := range []struct {
		needs string
		met   bool
		set   map[string]bool
	}{
		{"systemd", manager == providers.Systemd, map[string]bool{"unit_options": len(m.Spec.UnitOptions) > 0}},
		{"Docker", inDocker, map[string]bool{
			"repo": install.Repo != "", "tag": install.Tag != "", "container_name": m.Spec.ContainerName != "", "host_data_path": m.Spec.HostDataPath != "",
			"network_mode": m.Spec.Container.NetworkMode != "", "port": len(m.Spec.Container.Ports) > 0, "volumes": len(m.Spec.Container.Volumes) > 0,
		}},
		{"a binary installation", !inDocker, map[string]bool{
			"source": install.Source != "", "checksum": install.Checksum != "", "mirror": install.Mirror != "", "bin_dir": install.BinDir != "",
		}},
	} {
		for _, name := range slices.Sorted(maps.Keys(group.set)) {
			if group.set[name] && !group.met {
				return change.Refuse("%s needs %s, but the member runs under the %s manager, %s: leave it out, or set service_manager", name, group.needs, manager, m.Choice.Reason)
			}
		}
	}
	return nil
}

func (m *Instance) user(ctx context.Context) (string, error) {
	switch {
	case m.Choice.Manager == providers.Docker && m.Spec.RunUser == "":
		return "", nil
	case m.Facts.Layout.Root == "" && m.Facts.OS == "linux":
		return cmp.Or(m.Spec.RunUser, defaultUser), nil
	case m.Spec.RunUser == "" || m.Spec.RunUser == m.Facts.User:
		return "", nil
	case m.Facts.UID != 0:
		return "", change.Refuse("run_user is %s, and only root can run etcd as another user: run etcdform with sudo, or leave run_user out", m.Spec.RunUser)
	}
	account, err := converge.LookUp(ctx, m.Machine, m.Spec.RunUser)
	if err == nil && !account.Exists() {
		err = change.Refuse("run_user %s does not exist, and etcdform creates users only on Linux and without --root: create it, or leave run_user out", m.Spec.RunUser)
	}
	return m.Spec.RunUser, err
}

func (w *Desired) remark(format string, args ...any) {
	var p change.Plan
	p.Notef("", change.Remark, format, args...)
	w.Notes = append(w.Notes, p.Notes...)
}

func (m *Instance) renderSettings(settings flags.Settings, w *Desired) error {
	file := m.Spec.ConfigFile
	rendering, diags := settings.Render(w.Version, file != "")
	if file == "" && len(m.Spec.ExtraFlags) == 0 && len(rendering.SecretEnv)+len(m.Spec.Sensitive) > 0 && !slices.ContainsFunc(m.Spec.Env, isEtcdVariable) {
		// Arguments are public, and etcd logs the variables that it reads.
		if asFile, fileDiags := settings.Render(w.Version, true); !fileDiags.HasErrors() {
			file, rendering, diags = path.Join(m.Facts.Layout.Member(m.Spec.Name), "etcd.yml"), asFile, fileDiags
			w.remark("the settings hold a secret, so they go in %s", file)
		}
	}
	notes, err := refusal(diags, m.Spec.Range)
	if err != nil {
		return err
	}
	w.Notes = append(w.Notes, notes...)
	for _, note := range rendering.Notes {
		w.remark("%s", note)
	}
	w.Env = append(w.Env, rendering.SecretEnv...)
	if file != "" {
		w.Config = &providers.ConfigFile{Path: m.Facts.Layout.Path(file), Content: string(converge.Seal(rendering.File))}
		w.Args = []string{"--config-file=" + w.Config.Path}
		return nil
	}
	for _, arg := range rendering.Args {
		flag, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		// Any user of the host can read arguments and units.
		if slices.ContainsFunc(m.Spec.Sensitive, func(name string) bool { return m.Spec.Settings.Text(name) == value }) {
			w.Env = append(w.Env, "ETCD_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))+"="+value)
			w.Notes = append(w.Notes, change.Note{Kind: change.Warning, Text: "etcd will log the sensitive value of --" + flag + ", since these settings cannot go in a file"})
		} else {
			w.Args = append(w.Args, arg)
		}
	}
	w.Args = append(w.Args, m.Spec.ExtraFlags...)
	return nil
}

func isEtcdVariable(entry string) bool { return strings.HasPrefix(entry, "ETCD_") }

// checkConfigFile refuses to write over a file that is not the member's.
func (m *Instance) checkConfigFile(ctx context.Context, s providers.Service) error {
	if m.Spec.ConfigFile == "" || (m.Current.Config != nil && m.Current.Config.Path == s.Config.Path) {
		return nil
	}
	if host.Within(s.DataDir, s.Config.Path) {
		return change.Refuse("config_file %s is a directory that holds the member's data: name a file", s.Config.Path)
	}
	old, err := m.Machine.ReadFile(ctx, s.Config.Path)
	if _, ours := converge.Unseal(old); errors.Is(err, fs.ErrNotExist) || (err == nil && (ours || len(old) == 0)) {
		return nil
	}
	if _, err := m.Machine.Stat(ctx, s.Config.Path); err != nil {
		return err
	}
	return change.Refuse("config_file %s exists, and etcdform did not write it: move it away, or choose another path. The file is written from the settings, not read", s.Config.Path)
}

// readTrust checks that every file that etcd reads is there, and returns the CA
// bundles. etcd reloads certificates by itself, but a bundle only when it starts.
func (m *Instance) readTrust(ctx context.Context, settings flags.Settings, coming map[string][]byte) (trust []string, err error) {
	for _, p := range settings.Paths() {
		if p.Writable {
			continue
		}
		content, ok := coming[p.Path]
		if !ok {
			content, err = m.Machine.ReadFile(ctx, p.Path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, change.Refuse("%s names %s, which is not on %s: put it there first", p.Setting, p.Path, m.Machine.Name())
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(p.Setting, "ca_file") {
			trust = append(trust, string(content))
		}
	}
	return trust, nil
}
