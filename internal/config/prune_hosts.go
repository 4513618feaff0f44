package config

import (
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

// sameMachine knows that two host blocks may name one.
func (c *Config) sameMachine(a, b string) bool {
	x, y := c.hosts[a], c.hosts[b]
	return a == b || x != nil && y != nil && x.hostName == y.hostName && x.Port == y.Port && x.Jump == y.Jump
}

// membersOn returns the members that the files have on a machine.
func (c *Config) membersOn(on string) (specs []*member.Spec) {
	for _, s := range c.services {
		if c.sameMachine(s.on, on) {
			specs = append(specs, &s.spec)
		}
	}
	for _, block := range c.clusters {
		for _, m := range block.members {
			if c.sameMachine(m.on, on) {
				specs = append(specs, &m.Spec)
			}
		}
	}
	return specs
}

// seats are those of every member that the files have.
func (r *Run) seats() (seats []resources.Seat) {
	add := func(on string, settings flags.Settings, leaves bool) {
		// Either of two blocks that name one machine may be the one that looks.
		for address, site := range r.sites {
			if r.config.sameMachine(address, on) {
				seats = append(seats, resources.Seat{Site: site, PeerURLs: member.URLs(settings, "initial_advertise_peer_urls"), Leaves: leaves})
			}
		}
	}
	for _, s := range r.config.services {
		add(s.on, s.spec.Settings, s.action == resources.ActionStop || s.action == resources.ActionDelete)
	}
	for _, block := range r.config.clusters {
		for _, m := range block.members {
			add(m.on, m.Settings(block.tls.Enabled, host.Layout{}), false)
		}
	}
	return seats
}

func (c *Config) clusterNamed(name string) *clusterBlock {
	if at := slices.IndexFunc(c.clusters, func(b *clusterBlock) bool { return b.name == name }); at >= 0 {
		return c.clusters[at]
	}
	return nil
}

func (p *pruner) takeMembers(e record.Resource) bool {
	// A cluster of that name removes its former members itself, and with care.
	if p.config.clusterNamed(e.ClusterName) != nil {
		return false
	}
	for _, m := range e.Members {
		if err := p.checkHost(m.Host); err != nil {
			return p.refuse(e, "%w", err)
		}
	}
	before := len(p.members)
	for _, m := range e.Members {
		present, site := p.config.membersOn(m.Host), p.run.site(m.Host)
		if slices.ContainsFunc(present, func(s *member.Spec) bool { return s.Name == m.Name }) {
			continue
		}
		o := resources.OrphanMember{Address: e.Address, Site: site, Spec: &member.Spec{
			Name: m.Name, Cluster: e.ClusterName, Machine: site.Machine, InstallMethod: providers.Auto, Manager: providers.Auto,
		}}
		if i := m.Installation; i != nil && !i.Partial {
			o.Spec.InstallMethod, o.Spec.Installation = i.Method, recalledInstallation(i)
			o.Spec.MayInstall = !p.wanted(m.Host, o.Spec.Installation)
		}
		for _, s := range present {
			o.Taken = append(o.Taken, s.Unit())
		}
		p.members, p.memberHosts = append(p.members, o), append(p.memberHosts, m.Host)
	}
	if len(p.members) == before {
		return false
	}
	p.memberBlocks = append(p.memberBlocks, p.block(e))
	return true
}

func recalledInstallation(i *record.Installation) providers.Installation {
	version, _ := semver.NewVersion(i.Version) // nil where the block gave none
	return providers.Installation{Version: version, Source: i.Source, Checksum: i.Checksum, BinDir: i.BinDir, Repo: i.Repo, Tag: i.Tag}
}

// mayBeOneEtcd errs towards yes, so that binaries stay: one version from two
// sources counts as the same.
func mayBeOneEtcd(a, b providers.Installation) bool {
	switch {
	case a.Repo != b.Repo || a.Tag != b.Tag:
		return false
	case a.Version != nil && b.Version != nil:
		return *a.Version == *b.Version
	}
	return a.Source == b.Source && (a.Source != "" || a.Version == b.Version)
}

// wanted reports whether a member of the files asks for that etcd itself. The
// installer, for its part, keeps what is declared or in use.
func (p *pruner) wanted(on string, i providers.Installation) bool {
	return slices.ContainsFunc(p.config.membersOn(on), func(s *member.Spec) bool {
		return s.MayInstall && s.Program == "" && mayBeOneEtcd(s.Installation, i)
	})
}

func (p *pruner) takeInstallation(e record.Resource) bool {
	had := member.Declared{Address: e.Address, Method: e.Installation.Method, Installation: recalledInstallation(e.Installation)}
	same := func(i *installation) bool {
		return p.config.sameMachine(i.on, e.Host) && mayBeOneEtcd(i.Installation, had.Installation) &&
			(i.Method == had.Method || i.Method == providers.Auto || had.Method == providers.Auto)
	}
	switch err := p.checkHost(e.Host); {
	case err != nil:
		return p.refuse(e, "%w", err)
	case e.Installation.Partial:
		return p.forgetSecret(e)
	case slices.ContainsFunc(p.config.installations, same) || p.wanted(e.Host, had.Installation):
		return false
	}
	p.installations = append(p.installations, p.node(e, &resources.Installation{Declared: had, Site: p.run.site(e.Host), Delete: true}))
	return true
}

func (p *pruner) takeCertificate(e record.Resource) bool {
	directory := e.Certificate.Directory
	same := func(c *certificate) bool { return p.config.sameMachine(c.on, e.Host) && c.directory == directory }
	switch err := p.checkHost(e.Host); {
	case err != nil:
		return p.refuse(e, "%w", err)
	case directory == "":
		return p.forgetSecret(e)
	case slices.ContainsFunc(p.config.certificates, same):
		return false
	}
	files := &resources.Certificate{Address: e.Address, Host: p.run.site(e.Host).Host, Directory: directory}
	for _, c := range p.config.certificates {
		if p.config.sameMachine(c.on, e.Host) {
			files.Spared = append(files.Spared, c.directory)
		}
	}
	p.certificates = append(p.certificates, p.node(e, resources.Orphan{Resource: files}))
	return true
}

func (p *pruner) takeBackup(e record.Resource) bool {
	timers := &cluster.Backup{Address: e.Address, Name: e.Backup.Name, Directory: e.Backup.Directory}
	if block := p.config.clusterNamed(e.ClusterName); block != nil {
		if slices.ContainsFunc(p.config.backups, func(b *backup) bool { return b.cluster == block.Address && b.name == timers.Name }) {
			return false
		}
		timers.Cluster = p.run.clusters[block.Address]
	} else {
		timers.Cluster = &cluster.Cluster{Name: e.ClusterName}
		for _, m := range e.Members {
			if err := p.checkHost(m.Host); err != nil {
				return p.refuse(e, "%w", err)
			}
			c, site := timers.Cluster, p.run.site(m.Host)
			c.Members = append(c.Members, &cluster.Member{Spec: member.Spec{Name: m.Name}, Site: site})
			if !slices.Contains(c.Sites, site) {
				c.Sites = append(c.Sites, site)
			}
		}
	}
	p.backups = append(p.backups, p.node(e, resources.Orphan{Resource: timers}))
	return true
}

func (p *pruner) node(e record.Resource, removal change.Resource) *engine.Node {
	return &engine.Node{Resource: removal, Blocks: []engine.Block{p.block(e)}}
}
