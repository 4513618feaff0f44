package member

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
	"github.com/etcdform/etcdform/providers/resolve"
)

// Install decides which etcd the member runs, and returns the changes that put
// it on the host. cluster is the version of the cluster that it joins, or nil.
func (m *Instance) Install(ctx context.Context, cluster func() *semver.Version) (providers.Etcd, change.Plan, error) {
	// Before anything is fetched for a request that cannot be met.
	if err := m.checkManager(); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	if m.Spec.Program != "" && m.Installer.OnHost() {
		found, err := m.Machine.Binary.Inspect(ctx, m.Spec.Program)
		if errors.Is(err, fs.ErrNotExist) {
			err = change.Refuse("etcd_bin is %s, which is not there: install it, or leave etcd_bin out and etcdform installs etcd", m.Spec.Program)
		} else if v := m.Spec.Installation.Version; err == nil && v != nil && *v != found.Version {
			err = change.Refuse("version is %s, but etcd_bin %s is etcd %s: correct one, or leave it out", v, m.Spec.Program, found.Version)
		}
		return found, change.Plan{}, err
	}
	desired, declared, err := m.request()
	if err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	desired.Adopted = m.Spec.Adopt != "" || m.takeover != nil
	adopts := m.Spec.Adopt != "" && m.Spec.MayInstall && !declared && m.Installer.OnHost()
	if f := m.Former; adopts && f != nil && f.Found != nil && desired.Source+desired.Checksum+desired.Mirror == "" {
		if current := m.Version(); current != nil && (desired.Version == nil || *desired.Version == *current) {
			desired.Foreign = f.Found.Programs()
		}
	}
	if !declared && !adopts && m.runsForeignProgram() && desired.InstallDir == "" {
		// What a member already runs comes before the built-in etcd.
		found, err := m.Machine.Binary.Inspect(ctx, m.Current.Program)
		if err == nil && desired.Source == "" && (desired.Version == nil || (!m.Spec.MayInstall && *desired.Version == found.Version)) {
			return found, change.Plan{}, nil
		}
	}
	if !declared && !m.Spec.MayInstall && m.Installer.OnHost() {
		// The block has no say in where etcd is installed.
		desired.InstallDir = m.installDirOf(m.Current)
		if _, there, err := m.Installer.Find(ctx, desired); err != nil {
			return providers.Etcd{}, change.Plan{}, err
		} else if !there {
			found, err := findForeign(ctx, m.Machine, m.Facts.Layout, desired)
			return found, change.Plan{}, err
		}
	}
	if desired.Version == nil && desired.Source == "" && desired.Tag == "" && desired.Current == "" {
		if desired.Fallback = m.Version(); desired.Fallback == nil {
			desired.Fallback = cluster()
		}
	}
	etcd, plan, err := m.Installer.Install(ctx, desired)
	if err != nil {
		return etcd, plan, err
	}
	removal, err := m.planVacate(ctx, etcd)
	plan.Changes, plan.Notes = append(plan.Changes, removal.Changes...), append(plan.Notes, removal.Notes...)
	return etcd, plan, err
}

// ReadAhead does the reading and the download that Install will need, so that they overlap with the member's observation. It
// does nothing unless the files and the description alone tell which etcd that is. The result is dropped when ctx ends.
func ReadAhead(ctx context.Context, machine *resolve.Machine, declared *spec.Member) {
	facts, err := Claim(ctx, machine, declared)
	if err != nil || !declared.MayInstall || declared.Program != "" || declared.Adopt != "" {
		return
	}
	m := &Instance{Spec: declared, Machine: machine, Facts: facts}
	if m.Choice, m.Refusal = resolve.Choose(requestOf(declared), facts); m.Refusal != nil {
		return
	}
	m.Manager, m.Installer = machine.Manager(m.Choice.Manager), machine.Installer(m.Choice.Installer)
	if m.Description, err = readDescription(ctx, machine, facts.Layout, declared.Name); m.Description != nil {
		m.Current = m.Description.Service
	}
	if err != nil || !m.Installer.OnHost() || m.Current.Contained() || m.checkManager() != nil {
		return
	}
	if desired, _, err := m.request(); err == nil && (desired.Version != nil || desired.Source != "" || desired.Current != "") {
		machine.Binary.ReadAhead(ctx, desired)
	}
}

// request is the member's own installation, or else its host's.
func (m *Instance) request() (desired providers.Installation, declared bool, err error) {
	desired = m.Spec.Installation
	fitting := slices.DeleteFunc(slices.Clone(m.Spec.Installations), func(d spec.Installation) bool {
		return !d.Offers(desired.Version) || (d.Method != providers.Auto && d.Method != m.Choice.Installer)
	})
	own := desired.Source != "" || desired.Checksum != "" || desired.Mirror != "" || desired.Repo != "" || desired.Tag != ""
	if !own && len(fitting) > 0 {
		differs := func(d spec.Installation) bool { return !sameEtcd(d.Installation, fitting[0].Installation) }
		if desired.Version == nil && slices.ContainsFunc(fitting, differs) {
			var names []string
			for _, d := range fitting {
				names = append(names, d.Address)
			}
			return desired, false, change.Refuse("%s are declared for this host: pick one with version", strings.Join(names, " and "))
		}
		binDir, installDir := desired.BinDir, desired.InstallDir
		desired, declared = fitting[0].Installation, true
		desired.BinDir, desired.InstallDir = cmp.Or(binDir, desired.BinDir), cmp.Or(installDir, desired.InstallDir)
	}
	if !m.Installer.OnHost() {
		desired.Current, desired.Program = m.Current.Image, m.Spec.Program
	} else if !m.Current.Contained() && !m.runsForeignProgram() {
		desired.Current = m.Current.Program
	}
	return desired, declared, nil
}

func sameEtcd(a, b providers.Installation) bool {
	sameVersion := a.Version == b.Version || (a.Version != nil && b.Version != nil && *a.Version == *b.Version)
	return sameVersion && a.Source == b.Source && a.Repo == b.Repo && a.Tag == b.Tag
}

func (m *Instance) runsForeignProgram() bool {
	return m.Exists() && !m.Current.Contained() && m.Installer.OnHost() && m.installDirOf(m.Current) == ""
}

// installDirOf is "" unless the service runs a program that etcdform installed on the host.
func (m *Instance) installDirOf(s providers.Service) string {
	if s.Contained() {
		return ""
	}
	return binary.InstallDirOf(m.Facts.Layout, s.Program)
}

// archEnv returns the variable without which etcd exits on an architecture that it does not support. A member that has run this
// etcd without the variable goes on so, since a new variable would restart it.
func (m *Instance) archEnv(etcd providers.Etcd) []string {
	_, inFiles := lookup(m.Spec.Env, release.ArchVariable)
	_, had := lookup(slices.Concat(m.Current.Env, m.State.Env), release.ArchVariable)
	same := m.Current.Version == etcd.Version && m.Current.Program == etcd.Program && m.Current.Image == etcd.Image
	ranWithout := same && !had && !m.State.Foreign && (m.State.Guarded || m.State.Running && !m.State.Crashed)
	if inFiles || ranWithout || !release.NeedsArchVariable(etcd.Version, m.Facts.Arch) {
		return nil
	}
	return []string{release.ArchVariable + "=" + m.Facts.Arch}
}

// findForeign looks where packages and the cookbook put etcd.
func findForeign(ctx context.Context, machine *resolve.Machine, layout host.Layout, desired providers.Installation) (providers.Etcd, error) {
	for _, program := range []string{"/usr/local/bin/etcd", "/usr/bin/etcd"} {
		found, err := machine.Binary.Inspect(ctx, layout.Path(program))
		if host.UnlessAbsent(err) != nil {
			return found, err
		}
		if err == nil && desired.Source == "" && (desired.Version == nil || *desired.Version == found.Version) {
			return found, nil
		}
	}
	what := "no etcd binary is"
	if desired.Version != nil {
		what = "etcd " + desired.Version.String() + " is not"
	}
	return providers.Etcd{}, change.Refuse(`%s installed on %s: add an etcd_installation block, `+
		`use etcd_service with action = ["create", "start"], or name a binary with etcd_bin`,
		what, machine.Name())
}
