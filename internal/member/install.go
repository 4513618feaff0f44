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
	"github.com/etcdform/etcdform/providers"
)

// Install decides which etcd the member runs, and returns the changes that put
// it on the host. cluster is the version of the cluster that it joins, or nil.
func (m *Member) Install(ctx context.Context, cluster func() *semver.Version) (providers.Etcd, change.Plan, error) {
	// Before anything is fetched for a request that cannot be met.
	if err := m.checkManagerAttributes(); err != nil {
		return providers.Etcd{}, change.Plan{}, err
	}
	if m.Program != "" && m.Choice.Manager != providers.Docker {
		found, err := m.Machine.Binary.Inspect(ctx, m.Program)
		if errors.Is(err, fs.ErrNotExist) {
			err = change.Refuse("etcd_bin is %s, which is not there: install it, or leave etcd_bin out and etcdform installs etcd", m.Program)
		} else if v := m.Installation.Version; err == nil && v != nil && *v != found.Version {
			err = change.Refuse("version is %s, but etcd_bin %s is etcd %s: correct one, or leave it out", v, m.Program, found.Version)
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
		found, err := m.Machine.Binary.Inspect(ctx, m.Has.Program)
		if err == nil && want.Source == "" && (want.Version == nil || (!m.MayInstall && *want.Version == found.Version)) {
			return found, change.Plan{}, nil
		}
	}
	if !declared && !m.MayInstall && m.Choice.Manager != providers.Docker {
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
func (m *Member) request() (want providers.Installation, declared bool, err error) {
	want = m.Installation
	fitting := slices.DeleteFunc(slices.Clone(m.Declared), func(d Declared) bool {
		return !d.offers(want.Version) || (d.Method != providers.Auto && d.Method != m.Choice.Installer)
	})
	own := want.Source != "" || want.Checksum != "" || want.Mirror != "" || want.Repo != "" || want.Tag != ""
	if !own && len(fitting) > 0 {
		if want.Version == nil && slices.ContainsFunc(fitting, func(d Declared) bool { return !sameEtcd(d.Installation, fitting[0].Installation) }) {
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
		want.Current, want.Program = m.Has.Image, m.Program
	} else if m.Has.Image == "" && !m.runsForeignProgram() {
		want.Current = m.Has.Program
	}
	return want, declared, nil
}

func sameEtcd(a, b providers.Installation) bool {
	sameVersion := a.Version == b.Version || (a.Version != nil && b.Version != nil && *a.Version == *b.Version)
	return sameVersion && a.Source == b.Source && a.Repo == b.Repo && a.Tag == b.Tag
}

func (m *Member) runsForeignProgram() bool {
	return m.Exists() && m.Has.Image == "" && m.Choice.Installer != providers.Docker && !host.Within(m.Has.Program, m.Facts.Layout.Installs())
}

// findForeign looks where packages and the cookbook put etcd.
func (m *Member) findForeign(ctx context.Context, want providers.Installation) (providers.Etcd, error) {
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
