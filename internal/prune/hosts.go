package prune

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

func (p *pruner) takeMembers(e record.Resource) bool {
	// A cluster of that name removes its former members itself, and with care.
	if p.files.ClusterNamed(e.ClusterName) != nil {
		return false
	}
	if err := p.checkHosts(e.Members); err != nil {
		return p.refuse(e, "%w", err)
	}
	var members []Member
	for _, m := range e.Members {
		declared := p.membersOn(m.Host)
		if slices.ContainsFunc(declared, func(s *spec.Member) bool { return s.Name == m.Name }) {
			continue
		}
		o := Member{Spec: &spec.Member{
			Name: m.Name, Cluster: e.ClusterName, Host: m.Host, InstallMethod: providers.Auto, Manager: providers.Auto,
		}}
		if i := m.Installation; i != nil && !i.Partial {
			o.Spec.InstallMethod, o.Spec.Installation = i.Method, recordedInstallation(i)
			o.Spec.MayInstall = !p.needed(m.Host, o.Spec.Installation)
		}
		for _, s := range declared {
			o.Taken = append(o.Taken, s.Unit())
		}
		members = append(members, o)
	}
	if len(members) == 0 {
		return false
	}
	p.found.Servers = append(p.found.Servers, Server{e, members})
	return true
}

func recordedInstallation(i *record.Installation) providers.Installation {
	version, _ := semver.NewVersion(i.Version) // nil where the block gave none
	return providers.Installation{
		Version: version, Source: i.Source, Checksum: i.Checksum, BinDir: i.BinDir, InstallDir: i.InstallDir, Repo: i.Repo, Tag: i.Tag,
	}
}

// FormerInstallation returns what the record has for an installation block on the same host, or nil.
func FormerInstallation(recorded *record.Record, block *config.Installation) *providers.Installation {
	at, found := slices.BinarySearchFunc(recorded.Resources, block.Address, func(e record.Resource, address string) int {
		return cmp.Compare(e.Address, address)
	})
	if !found {
		return nil
	}
	e := recorded.Resources[at]
	if e.Installation == nil || e.Installation.Partial || e.Installation.Method == providers.Docker || e.Host != block.Host {
		return nil
	}
	return new(recordedInstallation(e.Installation))
}

// mayBeOneEtcd is true when in doubt, so that binaries stay: one version from two
// sources counts as the same.
func mayBeOneEtcd(a, b providers.Installation) bool {
	switch {
	case a.Repo != b.Repo || a.Tag != b.Tag || a.InstallDir != b.InstallDir:
		return false
	case a.Version != nil && b.Version != nil:
		return *a.Version == *b.Version
	}
	return a.Source == b.Source && (a.Source != "" || a.Version == b.Version)
}

// needed reports whether a member of the files asks for that etcd itself. The
// installer, for its part, keeps what is declared or in use.
func (p *pruner) needed(on string, i providers.Installation) bool {
	return slices.ContainsFunc(p.membersOn(on), func(s *spec.Member) bool {
		return s.MayInstall && s.Program == "" && mayBeOneEtcd(s.Installation, i)
	})
}

func (p *pruner) takeInstallation(e record.Resource) bool {
	recorded := spec.Installation{Address: e.Address, Method: e.Installation.Method, Installation: recordedInstallation(e.Installation)}
	same := func(i *config.Installation) bool {
		return p.files.SameMachine(i.Host, e.Host) && mayBeOneEtcd(i.Spec.Installation, recorded.Installation) &&
			(i.Spec.Method == recorded.Method || i.Spec.Method == providers.Auto || recorded.Method == providers.Auto)
	}
	switch err := p.checkHost(e.Host); {
	case err != nil:
		return p.refuse(e, "%w", err)
	case e.Installation.Partial:
		return p.forgetSecret(e)
	case slices.ContainsFunc(p.files.Installations, same) || p.needed(e.Host, recorded.Installation):
		return false
	}
	p.found.Installations = append(p.found.Installations, Installation{e, recorded})
	return true
}

// membersOn returns the members that the files have on a machine.
func (p *pruner) membersOn(on string) []*spec.Member {
	return slices.DeleteFunc(p.files.Members(), func(m *spec.Member) bool { return !p.files.SameMachine(m.Host, on) })
}

func (p *pruner) takeBackup(e record.Resource) bool {
	if block := p.files.ClusterNamed(e.ClusterName); block != nil {
		if slices.ContainsFunc(p.files.Backups, func(b *config.Backup) bool { return b.Cluster == block.Address && b.Name == e.Backup.Name }) {
			return false
		}
	} else if err := p.checkHosts(e.Members); err != nil {
		return p.refuse(e, "%w", err)
	}
	p.found.Backups = append(p.found.Backups, e)
	return true
}

func (p *pruner) checkHosts(members []record.Member) (err error) {
	for _, m := range members {
		err = cmp.Or(err, p.checkHost(m.Host))
	}
	return err
}

// checkHost fails for a host block that the files no longer have.
func (p *pruner) checkHost(on string) error {
	if on != "" && p.files.Hosts[on] == nil {
		return fmt.Errorf("it is on %s, which the files no longer declare: put that host block back until "+hint.Prune+" has removed this", on)
	}
	return nil
}
