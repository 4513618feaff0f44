package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Desired is a member's service as the files ask for it.
type Desired struct {
	providers.Service
	Etcd  providers.Etcd
	Notes change.Notes
	// Etcdctl is the shell command that runs the member's etcdctl on its host.
	Etcdctl string
}

// Render turns settings into the service that runs etcd with them, and refuses
// one that would cost the member its data. coming holds the files that the same
// plan writes, by path.
func (m *Instance) Render(ctx context.Context, etcd providers.Etcd, settings flags.Settings, coming map[string][]byte) (Desired, error) {
	desired := Desired{Etcd: etcd, Etcdctl: "etcdctl", Service: providers.Service{
		Name: m.Spec.Name, Unit: m.Spec.Unit(), Version: etcd.Version, Program: etcd.Program, Image: etcd.Image,
		UnitOptions: m.Spec.UnitOptions, Container: m.Spec.Container, Env: slices.Concat(m.Spec.Env, m.archEnv(etcd)),
	}}
	if err := m.checkManager(); err != nil {
		return desired, err
	}
	if err := checkReachable(m.Spec.Container, settings); err != nil {
		return desired, err
	}
	if exec := m.Manager.Properties().ExecCommand; exec != "" {
		desired.Etcdctl = exec + " " + desired.Unit + " etcdctl"
	} else if m.Facts.Layout.Root != "" {
		desired.Etcdctl = strings.TrimSuffix(desired.Program, "etcd") + "etcdctl"
	}
	var err error
	if desired.User, err = m.user(ctx); err != nil {
		return desired, err
	}
	if settings, err = m.place(ctx, settings, &desired); err != nil {
		return desired, err
	}
	if err := m.checkDirectories(ctx, desired.Service); err != nil {
		return desired, err
	}
	if err := m.renderSettings(settings, &desired); err != nil {
		return desired, err
	}
	if err := m.checkConfigFile(ctx, desired.Service); err != nil {
		return desired, err
	}
	trust, err := readTrust(ctx, m.Machine, settings, coming)
	if err != nil {
		return desired, err
	}
	desired.Env = append(desired.Env, fingerprintVariable+"="+fingerprint(desired.Service, trust))
	if etcd.Digest != "" {
		desired.Env = append(desired.Env, programVariable+"="+etcd.Digest)
	}
	return desired, m.checkTakeover(settings, desired.Service)
}

// checkManager refuses a desired manager that the member cannot have, and attributes that the manager does not take.
func (m *Instance) checkManager() error {
	if m.Refusal != nil {
		return m.Refusal
	}
	manager, install := m.Manager.Properties(), m.Spec.Installation
	for _, group := range []struct {
		needs string
		met   bool
		set   map[string]bool
	}{
		{"systemd", manager.UnitOptions, map[string]bool{"unit_options": len(m.Spec.UnitOptions) > 0}},
		{"Docker", manager.Isolation != nil, map[string]bool{
			"repo": install.Repo != "", "tag": install.Tag != "", "container_name": m.Spec.ContainerName != "", "host_data_path": m.Spec.HostDataPath != "",
			"network_mode": m.Spec.Container.NetworkMode != "", "port": len(m.Spec.Container.Ports) > 0, "volumes": len(m.Spec.Container.Volumes) > 0,
		}},
		{"a binary installation", manager.Isolation == nil, map[string]bool{
			"source": install.Source != "", "checksum": install.Checksum != "", "mirror": install.Mirror != "", "bin_dir": install.BinDir != "",
			"install_dir": install.InstallDir != "",
		}},
	} {
		for _, name := range slices.Sorted(maps.Keys(group.set)) {
			if group.set[name] && !group.met {
				return change.Refuse("%s needs %s, but the service manager is %s (%s): leave it out, or set service_manager",
					name, group.needs, m.Choice.Manager, m.Choice.Reason)
			}
		}
	}
	return nil
}

func (m *Instance) user(ctx context.Context) (string, error) {
	switch {
	case m.Manager.Properties().Isolation != nil && m.Spec.RunUser == "":
		return "", nil
	case m.Facts.Layout.Root == "" && m.Facts.OS == "linux":
		return cmp.Or(m.Spec.RunUser, defaultUser), nil
	case m.Spec.RunUser == "" || m.Spec.RunUser == m.Facts.User:
		return "", nil
	case m.Facts.UID != 0:
		return "", change.Refuse("run_user is %s, and only root can run etcd as another user: run etcdform with sudo, or leave run_user out",
			m.Spec.RunUser)
	}
	account, err := converge.LookUp(ctx, m.Machine, m.Spec.RunUser)
	if err == nil && !account.Exists() {
		err = change.Refuse("run_user %s does not exist, and etcdform creates users only on Linux and without "+hint.Root+
			": create it, or leave run_user out", m.Spec.RunUser)
	}
	return m.Spec.RunUser, err
}

func (m *Instance) renderSettings(settings flags.Settings, desired *Desired) error {
	file := m.Spec.ConfigFile
	rendering, diags := settings.Render(desired.Version, file != "")
	secrets := len(rendering.SecretEnv) + len(m.Spec.Sensitive)
	if file == "" && len(m.Spec.ExtraFlags) == 0 && secrets > 0 && !slices.ContainsFunc(m.Spec.Env, isEtcdVariable) {
		// Arguments are public, and etcd logs the variables that it reads.
		if asFile, fileDiags := settings.Render(desired.Version, true); !fileDiags.HasErrors() {
			file, rendering, diags = path.Join(m.Facts.Layout.Member(m.Spec.Name), "etcd.yml"), asFile, fileDiags
			desired.Notes.Addf(change.Remark, "the settings hold a secret, so they go in %s", file)
		}
	}
	notes, err := refusal(diags, m.Spec.Range)
	if err != nil {
		return err
	}
	desired.Notes = slices.Concat(desired.Notes, notes, m.warnOfDataBugs(desired.Version))
	for _, note := range rendering.Notes {
		desired.Notes.Addf(change.Remark, "%s", note)
	}
	desired.Env = append(desired.Env, rendering.SecretEnv...)
	if file != "" {
		desired.Config = &providers.ConfigFile{Path: m.Facts.Layout.Path(file), Content: string(converge.Seal(rendering.File))}
		desired.Args = []string{"--config-file=" + desired.Config.Path}
		return nil
	}
	for _, arg := range rendering.Args {
		flag, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		// Any user of the host can read arguments and units.
		if slices.ContainsFunc(m.Spec.Sensitive, func(name string) bool { return m.Spec.Settings.Text(name) == value }) {
			desired.Env = append(desired.Env, "ETCD_"+strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))+"="+value)
			desired.Notes.Addf(change.Warning, "etcd will log the sensitive value of --%s, since these settings cannot go in a file", flag)
		} else {
			desired.Args = append(desired.Args, arg)
		}
	}
	desired.Args = append(desired.Args, m.Spec.ExtraFlags...)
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
	return change.Refuse("config_file %s exists, and etcdform did not write it: move it away, or choose another path. "+
		"The file is written from the settings, not read",
		s.Config.Path)
}

// readTrust checks that every file that etcd reads is there, and returns the CA
// bundles. etcd reloads certificates by itself, but a bundle only when it starts.
func readTrust(ctx context.Context, h host.Host, settings flags.Settings, coming map[string][]byte) (trust []string, err error) {
	for _, p := range settings.Paths() {
		if p.Writable {
			continue
		}
		content, ok := coming[p.Path]
		if !ok {
			content, err = h.ReadFile(ctx, p.Path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, change.Refuse("%s names %s, which is not on %s: put it there first", p.Setting, p.Path, h.Name())
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(p.Setting, "ca_file") {
			trust = append(trust, string(content))
		}
	}
	return trust, nil
}

// defaultUser runs a system member unless the files name another.
const defaultUser = "etcd"

// refusal turns the errors among diagnostics into one error, and the warnings
// into notes. They reach here when only the host can tell which etcd will run.
func refusal(diags hcl.Diagnostics, block hcl.Range) (notes []change.Note, err error) {
	var errs []string
	for _, d := range diags {
		at := block
		if d.Subject != nil {
			at = *d.Subject
		}
		text := fmt.Sprintf("%s:%d: %s. %s", path.Clean(at.Filename), at.Start.Line, d.Summary, d.Detail)
		if d.Severity == hcl.DiagError {
			errs = append(errs, text)
		} else {
			notes = append(notes, change.Note{Kind: change.Warning, Text: text})
		}
	}
	if len(errs) > 0 {
		return notes, change.Refuse("%s", strings.Join(errs, "\n"))
	}
	return notes, nil
}
