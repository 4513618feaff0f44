package member

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Install decides which etcd the member runs, and returns the changes that put
// it on the host. cluster is the version of the cluster that it joins, or nil.
func (m *Instance) Install(ctx context.Context, cluster func() *semver.Version) (providers.Etcd, change.Plan, error) {
	// Before anything is fetched for a request that cannot be met.
	if err := m.checkManagerAttributes(); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	if m.Spec.Program != "" && m.Choice.Manager != providers.Docker {
		found, err := m.Machine.Binary.Inspect(ctx, m.Spec.Program)
		if errors.Is(err, fs.ErrNotExist) {
			err = change.Refuse("etcd_bin is %s, which is not there: install it, or leave etcd_bin out and etcdform installs etcd", m.Spec.Program)
		} else if v := m.Spec.Installation.Version; err == nil && v != nil && *v != found.Version {
			err = change.Refuse("version is %s, but etcd_bin %s is etcd %s: correct one, or leave it out", v, m.Spec.Program, found.Version)
		}
		return found, change.Plan{}, err
	}
	want, declared, err := m.request()
	if err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	installer := m.Machine.Installer(m.Choice.Installer)
	if !declared && m.runsForeignProgram() {
		// What a member already runs comes before the built-in etcd.
		found, err := m.Machine.Binary.Inspect(ctx, m.Current.Program)
		if err == nil && want.Source == "" && (want.Version == nil || (!m.Spec.MayInstall && *want.Version == found.Version)) {
			return found, change.Plan{}, nil
		}
	}
	if !declared && !m.Spec.MayInstall && m.Choice.Manager != providers.Docker {
		if _, there, err := installer.Find(ctx, want); err != nil {
			return providers.Etcd{}, change.Plan{}, err
		} else if !there {
			found, err := m.findForeign(ctx, want)
			return found, change.Plan{}, err
		}
	}
	if want.Version == nil && want.Source == "" && want.Tag == "" && want.Current == "" {
		if want.Fallback = m.Version(); want.Fallback == nil {
			want.Fallback = cluster()
		}
	}
	return installer.Install(ctx, want)
}

// request is the member's own installation, or else its host's.
func (m *Instance) request() (want providers.Installation, declared bool, err error) {
	want = m.Spec.Installation
	fitting := slices.DeleteFunc(slices.Clone(m.Spec.Installations), func(d spec.Installation) bool {
		return !d.Offers(want.Version) || (d.Method != providers.Auto && d.Method != m.Choice.Installer)
	})
	own := want.Source != "" || want.Checksum != "" || want.Mirror != "" || want.Repo != "" || want.Tag != ""
	if !own && len(fitting) > 0 {
		if want.Version == nil && slices.ContainsFunc(fitting, func(d spec.Installation) bool { return !sameEtcd(d.Installation, fitting[0].Installation) }) {
			var names []string
			for _, d := range fitting {
				names = append(names, d.Address)
			}
			return want, false, change.Refuse("%s are declared for this host: pick one with version", strings.Join(names, " and "))
		}
		binDir := want.BinDir
		if want, declared = fitting[0].Installation, true; binDir != "" {
			want.BinDir = binDir
		}
	}
	if m.Choice.Installer == providers.Docker {
		want.Current, want.Program = m.Current.Image, m.Spec.Program
	} else if m.Current.Image == "" && !m.runsForeignProgram() {
		want.Current = m.Current.Program
	}
	return want, declared, nil
}

func sameEtcd(a, b providers.Installation) bool {
	sameVersion := a.Version == b.Version || (a.Version != nil && b.Version != nil && *a.Version == *b.Version)
	return sameVersion && a.Source == b.Source && a.Repo == b.Repo && a.Tag == b.Tag
}

func (m *Instance) runsForeignProgram() bool {
	return m.Exists() && m.Current.Image == "" && m.Choice.Installer != providers.Docker && !host.Within(m.Current.Program, m.Facts.Layout.Installs())
}

// findForeign looks where packages and the cookbook put etcd.
func (m *Instance) findForeign(ctx context.Context, want providers.Installation) (providers.Etcd, error) {
	for _, program := range []string{"/usr/local/bin/etcd", "/usr/bin/etcd"} {
		found, err := m.Machine.Binary.Inspect(ctx, m.Facts.Layout.Path(program))
		if host.UnlessAbsent(err) != nil {
			return found, err
		}
		if err == nil && want.Source == "" && (want.Version == nil || *want.Version == found.Version) {
			return found, nil
		}
	}
	what := "no etcd binary is"
	if want.Version != nil {
		what = "etcd " + want.Version.String() + " is not"
	}
	return providers.Etcd{}, change.Refuse(`%s installed on %s: add an etcd_installation block, use etcd_service with action = ["create", "start"], or name a binary with etcd_bin`,
		what, m.Machine.Name())
}
