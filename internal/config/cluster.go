package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

type clusterBlock struct {
	*resource
	name    string
	tls     cluster.TLS
	members []*clusterMember
}

type clusterMember struct {
	cluster.Member
	on string
}

// derivedSettings are those that a cluster works out for each member.
var derivedSettings = []string{"initial_cluster", "initial_cluster_state", "initial_cluster_token", "initial_advertise_peer_urls", "force_new_cluster", "auto_tls", "peer_auto_tls"}

func clusterKind() blockKind {
	shared := slices.Concat(memberAttributes, flags.Names(), binaryAttributes, containerAttributes,
		[]string{"install_method", "service_manager", "client_port", "peer_port", "username", "password"})
	kind := resourceKind("etcd_cluster", decodeCluster, shared)
	tls := blockType("tls", []string{"enabled", "validity", "renew_before", "extra_sans", "ca_cert_file", "ca_key_file", "peer_ca_cert_file", "peer_ca_key_file"})
	tls.Labelled, tls.Single = false, true
	kind.Blocks = []lang.BlockType{blockType("member", shared, []string{"on", "address"}), tls}
	return kind
}

func decodeCluster(r *reader) {
	c := &clusterBlock{resource: r.resource(), name: r.block.Name}
	if !memberName.MatchString(c.name) {
		r.errorf("", "Invalid cluster name", "A cluster's name may hold only letters, digits, and after the first character _ . and -.")
	}
	if at := slices.IndexFunc(r.config.clusters, func(other *clusterBlock) bool { return other.name == c.name }); at >= 0 {
		r.errorf("", "Duplicate cluster", "%s has the name %s too, and hosts know a cluster by its name.", r.config.clusters[at].Address, c.name)
	}
	tls := r.nested(&lang.Block{Range: r.block.Range})
	if at := slices.IndexFunc(r.block.Blocks, func(b *lang.Block) bool { return b.Type == "tls" }); at >= 0 {
		tls.block = r.block.Blocks[at]
	}
	c.tls = tls.tls()
	var readers []*reader
	for _, b := range r.block.Blocks {
		if b.Type != "member" {
			continue
		}
		merged := *b
		for _, a := range r.block.Attributes {
			if r.nested(b).attribute(a.Name) == nil {
				merged.Attributes = append(slices.Clip(merged.Attributes), a)
			}
		}
		readers = append(readers, r.nested(&merged))
		c.members = append(c.members, readers[len(readers)-1].clusterMember(c))
	}
	c.checkMembers(r, readers)
	r.config.clusters = append(r.config.clusters, c)
}

func (r *reader) clusterMember(c *clusterBlock) *clusterMember {
	m := &clusterMember{on: r.reference("on", "host")}
	m.Member = cluster.Member{
		Spec:       r.member(""),
		Address:    r.text("address", r.config.addressOf(m.on)),
		ClientPort: r.integer("client_port", 2379, 1, 65535),
		PeerPort:   r.integer("peer_port", 2380, 1, 65535),
	}
	m.Spec.Cluster, m.Spec.MayInstall = c.name, m.Spec.InstallMethod != providers.None
	if !validAddress(m.Address) {
		r.invalid("address", "address takes an IP address or a DNS name.")
	}
	if v := m.Spec.Installation.Version; v != nil {
		if err := cluster.CheckVersion(*v); err != nil {
			r.invalid("version", "%v.", err)
		}
	}
	for _, name := range m.Spec.Settings.Set() {
		if slices.Contains(derivedSettings, name) || strings.HasPrefix(name, "discovery") || strings.HasPrefix(name, "proxy") {
			r.errorf(name, name+" does not apply to a cluster", "etcd_cluster founds, joins and secures its members by itself, from address, peer_port and tls. To set %s yourself, use etcd_service.", name)
		}
	}
	for _, prefix := range []string{"", "peer_"} {
		r.together(prefix+"cert_file", prefix+"key_file")
		r.together(prefix+"cert_file", prefix+"trusted_ca_file")
		if r.has(prefix+"cert_file") && !c.tls.Enabled {
			r.errorf(prefix+"cert_file", "TLS is off", "With tls { enabled = false } the members serve plain HTTP.")
		}
	}
	if m.Bridged() && len(m.Spec.Container.Ports) == 0 {
		m.Spec.Container.Ports = []string{fmt.Sprintf("%d:%[1]d", m.ClientPort), fmt.Sprintf("%d:%[1]d", m.PeerPort)}
	}
	return m
}

func (c *clusterBlock) plainMembers() (members []*cluster.Member) {
	for _, m := range c.members {
		members = append(members, &m.Member)
	}
	return members
}

func (c *clusterBlock) checkMembers(r *reader, readers []*reader) {
	switch size := len(c.members); {
	case size == 0:
		r.errorf("", "A cluster needs members", `Add a block such as member "a" { on = host.a }. To remove the cluster, put its members back and run etcdform destroy.`)
	case size%2 == 0:
		r.warnf("", "An even number of members", "%d members survive no more failures than %d do. Use an odd number.", size, size-1)
	}
	founders := cluster.Founders(c.plainMembers(), c.tls.Enabled)
	for i, m := range c.members {
		m.Loopback = !slices.ContainsFunc(c.members, func(other *clusterMember) bool {
			return other != m && other.on == m.on && other.ClientPort == m.ClientPort
		})
		first, mr := c.members[0], readers[i]
		if at := slices.IndexFunc(c.members[:i], func(other *clusterMember) bool { return other.PeerURL(true) == m.PeerURL(true) }); at >= 0 {
			mr.errorf("", "Two members share a port", "Members %s and %s both have the peer address %s:%d. Give each its own host, or its own client_port and peer_port.", c.members[at].Spec.Name, m.Spec.Name, m.Address, m.PeerPort)
			return
		}
		if m.on != first.on && (member.IsLoopback(m.PeerURL(true)) || member.IsLoopback(first.PeerURL(true))) {
			mr.errorf("address", "Members cannot reach each other", "Members %s and %s are on different machines, and one has a loopback address. Give it an address that the other can reach.", first.Spec.Name, m.Spec.Name)
		}
		for _, name := range []string{"cert_file", "peer_cert_file"} {
			if mr.has(name) != readers[0].has(name) {
				mr.errorf(name, "Members would not trust each other", "Give %s to every member, or to none.", name)
			}
		}
	}
	// Only now, or a mistake above would show as one in a setting derived from it.
	for i, m := range c.members {
		if !r.diags.HasErrors() {
			readers[i].checkSettings(m.Spec, cluster.FoundingSettings(m.Settings(c.tls.Enabled, host.Layout{}), founders, c.name))
		}
	}
}

func (r *Run) addClusters() {
	var declared []*resources.Site
	for _, on := range slices.Sorted(maps.Keys(r.config.hosts)) {
		declared = append(declared, r.site(on))
	}
	for _, block := range r.config.clusters {
		if !r.needs(block.resource) {
			continue
		}
		c := &cluster.Cluster{
			Address: block.Address, Name: block.name, TLS: block.tls, Sites: slices.Clone(declared),
			Refound: slices.ContainsFunc(r.options.Refound, block.named), Prune: r.options.Prune, Consent: r.options.Consent,
		}
		b := block.Block
		for _, declared := range block.members {
			m := declared.Member
			m.Site = r.site(declared.on)
			m.Spec.Machine, m.Spec.Declared = m.Site.Machine, m.Site.Installations
			if r.covers(block.resource) {
				r.managed[declared.on] = true
				m.Site.Leave(m.Spec.Name)
			}
			// This machine is searched only where the cluster is known to be on it: a
			// trial cluster of the same name must not be taken for the real one.
			if !slices.Contains(c.Sites, m.Site) {
				c.Sites = append(c.Sites, m.Site)
			}
			c.Members = append(c.Members, &m)
			b.Needs = slices.Concat(b.Needs, r.config.installationsFor(declared.on, &m.Spec, block.resource))
		}
		r.clusters[block.Address], r.closers = c, append(r.closers, c.Close)
		s := server{resource: c, cluster: block}
		if r.covers(block.resource) {
			s.node = r.addNode(c, b)
		}
		r.servers = append(r.servers, s)
	}
}

func (c *clusterBlock) named(name string) bool { return name == c.name || name == c.Address }

// cluster returns the block at an address, or nil.
func (c *Config) cluster(address string) *clusterBlock {
	if at := slices.IndexFunc(c.clusters, func(b *clusterBlock) bool { return b.Address == address }); at >= 0 {
		return c.clusters[at]
	}
	return nil
}
