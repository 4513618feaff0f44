package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// Cluster is an etcd_cluster block.
type Cluster struct {
	*Block
	Spec spec.Cluster
	// Confirm is true when a disruptive step needs the operator's consent.
	Confirm bool
}

// derivedSettings are those that a cluster works out for each member.
var derivedSettings = []string{
	"initial_cluster", "initial_cluster_state", "initial_cluster_token", "initial_advertise_peer_urls",
	"force_new_cluster", "auto_tls", "peer_auto_tls",
}

func decodeCluster(r *reader) {
	c := &Cluster{Block: r.resource(), Spec: spec.Cluster{Name: r.block.Name, AllowDowngrade: r.boolean("allow_downgrade")}, Confirm: r.boolean("confirm")}
	if !memberName.MatchString(c.Spec.Name) {
		r.errorf("", "Invalid cluster name", "A cluster's name may hold only letters, digits, and after the first character _ . and -.")
	}
	if other := r.config.ClusterNamed(c.Spec.Name); other != nil {
		r.errorf("", "Duplicate cluster", "%s has the name %s too, and hosts know a cluster by its name.", other.Address, c.Spec.Name)
	}
	if r.known("adopt") != nil {
		id, err := strconv.ParseUint(r.text("adopt"), 16, 64)
		c.Spec.Adopt = strconv.FormatUint(id, 16)
		if err != nil || id == 0 {
			r.invalid("adopt", "adopt takes a cluster's ID in hexadecimal, such as \"cdf818194e3a8c32\", as `"+hint.Import+"` writes it.")
		}
	}
	c.Spec.TLS, c.Spec.Maintenance = r.single(schema.TLS).tls(), r.single(schema.Maintenance).maintenance()
	var readers []*reader
	table := schema.Member.Attributes()
	for _, b := range r.block.Blocks {
		if b.Type != "member" {
			continue
		}
		merged := *b
		for _, a := range r.block.Attributes {
			if !slices.ContainsFunc(b.Attributes, func(own lang.Attribute) bool { return own.Name == a.Name }) {
				merged.Attributes = append(slices.Clip(merged.Attributes), a)
			}
		}
		memberReader := &reader{block: &merged, table: table, config: r.config, diags: r.diags}
		memberReader.warnOfPasswordsFromFiles()
		m := memberReader.clusterMember(c)
		m.Spec.AllowMove = r.boolean("allow_move")
		readers, c.Spec.Members = append(readers, memberReader), append(c.Spec.Members, m)
	}
	c.checkMembers(r, readers)
	r.config.Clusters = append(r.config.Clusters, c)
	r.config.clusterByAddress[c.Address] = c
	r.config.clusterByName[c.Spec.Name] = cmp.Or(r.config.clusterByName[c.Spec.Name], c)
}

func (r *reader) clusterMember(c *Cluster) *spec.ClusterMember {
	m := &spec.ClusterMember{
		Spec:       r.member(""),
		Address:    r.textOr("address", r.config.AddressOf(r.reference("on"))),
		ClientPort: r.integer("client_port"),
		PeerPort:   r.integer("peer_port"),
	}
	m.Spec.Cluster, m.Spec.Adopt, m.Spec.MayInstall = c.Spec.Name, c.Spec.Adopt, m.Spec.InstallMethod != providers.None
	if !validAddress(m.Address) {
		r.invalid("address", "address takes an IP address or a DNS name.")
	}
	if v := m.Spec.Installation.Version; v != nil {
		r.invalidIf("version", spec.CheckVersion(*v))
	}
	for _, name := range m.Spec.Settings.Set() {
		if slices.Contains(derivedSettings, name) || strings.HasPrefix(name, "discovery") || strings.HasPrefix(name, "proxy") {
			r.errorf(name, name+" does not apply to a cluster",
				"etcd_cluster creates, joins and secures its members by itself, from address, peer_port and tls. "+
					"To set %s yourself, use etcd_service.", name)
		}
	}
	for _, prefix := range []string{"", "peer_"} {
		r.together(prefix+"cert_file", prefix+"key_file")
		// A port that asks for no certificate needs no CA.
		if !r.has(prefix+"cert_file") || m.Spec.Settings.Text(prefix+"client_cert_auth") != "false" {
			r.together(prefix+"cert_file", prefix+"trusted_ca_file")
		}
		servesTLS := prefix == "" && strings.Contains(m.Spec.Settings.Text("listen_client_urls"), "https:")
		if r.has(prefix+"cert_file") && !c.Spec.TLS.Enabled && !servesTLS {
			r.errorf(prefix+"cert_file", "TLS is off", "With tls { enabled = false } the members serve plain HTTP.")
		}
	}
	if c.Spec.TLS.AllowPlaintext != nil {
		r.checkMoveToHTTPS(m.Spec.Settings)
	}
	r.listen(m)
	return m
}

func (c *Cluster) checkMembers(r *reader, readers []*reader) {
	switch size := len(c.Spec.Members); {
	case size == 0:
		r.errorf("", "A cluster needs members",
			`Add a block such as member "a" { on = host.a }. To remove the cluster, put its members back and run `+hint.Destroy+".")
	case size%2 == 0:
		r.warnf("", "An even number of members", "%d members survive no more failures than %d. Use an odd number.", size, size-1)
	}
	type hostPort struct {
		host string
		port int
	}
	clientPortUsers := map[hostPort]int{}
	for _, m := range c.Spec.Members {
		clientPortUsers[hostPort{m.Spec.Host, m.ClientPort}]++
	}
	byPeerURL := map[string]*spec.ClusterMember{}
	for i, m := range c.Spec.Members {
		m.Loopback = clientPortUsers[hostPort{m.Spec.Host, m.ClientPort}] == 1
		first, mr := c.Spec.Members[0], readers[i]
		if other := byPeerURL[m.PeerURL(true)]; other != nil {
			mr.errorf("", "Two members share a port",
				"Members %s and %s both have the peer address %s:%d. Give each its own host, or its own client_port and peer_port.",
				other.Spec.Name, m.Spec.Name, m.Address, m.PeerPort)
			return
		}
		byPeerURL[m.PeerURL(true)] = m
		if m.Spec.Host != first.Spec.Host && (spec.IsLoopback(m.PeerURL(true)) || spec.IsLoopback(first.PeerURL(true))) {
			mr.errorf("address", "Members cannot reach each other",
				"Members %s and %s are on different machines, and one has a loopback address. "+
					"Give it an address that the other can reach.", first.Spec.Name, m.Spec.Name)
		}
		for _, name := range []string{"cert_file", "peer_cert_file"} {
			if mr.has(name) != readers[0].has(name) {
				mr.errorf(name, "Members would not trust each other", "Give %s to every member, or to none.", name)
			}
		}
	}
	// The settings come last. A mistake above would otherwise be reported again, in a derived setting.
	for i, m := range c.Spec.Members {
		if r.diags.HasErrors() {
			return
		}
		// The other members' entries in initial_cluster are checked with those members.
		initial := spec.InitialMembers(c.Spec.Members[i:i+1], c.Spec.TLS.Enabled)
		readers[i].checkSettings(m.Spec, spec.BootstrapSettings(m.Settings(c.Spec.TLS.Goal(), host.Layout{}), initial, c.Spec.Name))
	}
}

// Named reports whether name is the name or the address of the cluster.
func (c *Cluster) Named(name string) bool { return name == c.Spec.Name || name == c.Address }

// Cluster returns the block at an address, or nil.
func (c *Config) Cluster(address string) *Cluster { return c.clusterByAddress[address] }

// ClusterNamed returns the block that hosts know by a name, or nil.
func (c *Config) ClusterNamed(name string) *Cluster { return c.clusterByName[name] }

// Confirming returns the name of each cluster with confirm = true, by the address of each block that can disrupt it.
func (c *Config) Confirming() map[string]string {
	names := map[string]string{}
	for _, cluster := range c.Clusters {
		if cluster.Confirm {
			names[cluster.Address] = cluster.Spec.Name
		}
	}
	for _, g := range c.AuthGroups {
		if cluster := g.Server.Cluster; g.Auth != nil && cluster != nil && cluster.Confirm {
			names[g.Auth.Address] = cluster.Spec.Name
		}
	}
	return names
}
