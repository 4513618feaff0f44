package config

import (
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
)

// Connection is how a block reaches etcd. Blocks with equal ones share a client.
type Connection struct {
	// Cluster is the address of an etcd_cluster, which stands for all but the login.
	Cluster string
	Host    string
	// URLs is comma-separated.
	URLs                      string
	CAFile, CertFile, KeyFile string
	Username, Password        string
}

// connection takes the password that goes with username from the given attribute.
func (r *reader) connection(res *Block, password string) Connection {
	var c Connection
	c.Username, c.Password = r.login(password)
	if r.has("cluster") {
		for _, name := range append(schema.ServerAddress.Names(), "on") {
			r.exclusive("cluster", name)
		}
		c.Cluster = r.reference("cluster")
		return c
	}
	c.Host = res.Host
	c.CAFile, c.CertFile, c.KeyFile = r.clientFile("ca_file", res), r.clientFile("cert_file", res), r.clientFile("key_file", res)
	r.together("cert_file", "key_file")
	r.exclusive("endpoints", "host")
	r.exclusive("endpoints", "port")
	scheme := r.choice("scheme") + "://"
	if !r.has("scheme") && (c.CAFile != "" || c.CertFile != "") {
		scheme = "https://"
	}
	attribute, urls := "endpoints", r.commaList("endpoints")
	if !r.has("endpoints") {
		address := net.JoinHostPort(strings.Trim(r.text("host"), "[]"), strconv.Itoa(r.integer("port")))
		attribute, urls = "host", []string{address}
	}
	for i, raw := range urls {
		if !strings.Contains(raw, "://") || attribute == "host" {
			raw = scheme + raw
		}
		urls[i] = strings.TrimSuffix(raw, "/")
	}
	if len(urls) == 0 || slices.ContainsFunc(urls, func(u string) bool { return !flags.IsClientURL(u) }) {
		r.invalid(attribute,
			`host takes a name or an IP address; endpoints takes URLs with a port from 1 to 65535, such as "https://10.0.0.1:2379".`)
	}
	c.URLs = strings.Join(urls, ",")
	return c
}

// clientFile is a file of the host that connects: on this machine, one of the
// operator's, which may be relative.
func (r *reader) clientFile(name string, res *Block) string {
	if res.Host != "" || r.text(name) == "" {
		return r.hostPath(name)
	}
	return r.config.files.Resolve(r.block.Dir, r.text(name))
}

// Reaches reports whether the connection leads to the member with these settings on a host.
func (c Connection) Reaches(on string, settings flags.Settings) bool {
	for raw := range strings.SplitSeq(c.URLs, ",") {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			continue
		}
		for _, advertised := range settings.URLs("advertise_client_urls") {
			if strings.HasSuffix(advertised, "://"+u.Host) && (on == c.Host || !spec.IsLoopback(raw)) {
				return true
			}
		}
		for _, l := range spec.Listeners(settings) {
			local := spec.IsLoopback(raw) && (l.IP.IsUnspecified() || (u.Hostname() == "localhost" && l.IP.IsLoopback()))
			if on == c.Host && strconv.Itoa(l.Port) == u.Port() && (local || l.IP.String() == u.Hostname()) {
				return true
			}
		}
	}
	return false
}

// Anonymous returns the connection without its login.
func (c Connection) Anonymous() Connection {
	c.Username, c.Password = "", ""
	return c
}

// Server is a cluster that the files declare, as services or as an etcd_cluster. The zero Server stands for none.
type Server struct {
	Services []*Service
	Cluster  *Cluster
}

// ServerOf returns the declared server that a connection leads to.
func (c *Config) ServerOf(via Connection) Server {
	for _, block := range c.Clusters {
		if s := (Server{Cluster: block}); s.ReachedBy(via) {
			return s
		}
	}
	for _, services := range GroupServices(c.Services) {
		if s := (Server{Services: services}); s.ReachedBy(via) {
			return s
		}
	}
	return Server{}
}

// ReachedBy reports whether a connection leads to the server.
func (s Server) ReachedBy(c Connection) bool {
	if s.Cluster == nil {
		return slices.ContainsFunc(s.Services, func(s *Service) bool { return c.Reaches(s.Host, s.Spec.Settings) })
	}
	return c.Cluster == s.Cluster.Address || slices.ContainsFunc(s.Cluster.Spec.Members, func(m *spec.ClusterMember) bool {
		return c.Reaches(m.Spec.Host, m.Settings(s.Cluster.Spec.TLS.Goal(), host.Layout{}))
	})
}

// Address is that of the cluster, or of the first service.
func (s Server) Address() string {
	if s.Cluster != nil {
		return s.Cluster.Address
	}
	return s.Services[0].Address
}

func (s Server) Name() string {
	if s.Cluster != nil {
		return s.Cluster.Spec.Name
	}
	return s.Services[0].Spec.Name
}

// Maintenance has the defaults for services.
func (s Server) Maintenance() spec.Maintenance {
	if s.Cluster != nil {
		return s.Cluster.Spec.Maintenance
	}
	return (&reader{block: &lang.Block{}}).single(schema.Maintenance).maintenance()
}

// Named also knows the token, under which status lists a cluster of services.
func (s Server) Named(name string) bool {
	if s.Cluster != nil {
		return s.Cluster.Named(name)
	}
	return slices.ContainsFunc(s.Services, func(s *Service) bool {
		return s.Named(name) || s.Spec.Settings.Text("initial_cluster_token") == name
	})
}

// A Destination is what the files show of where a connection leads.
type Destination struct {
	// Cluster is the address of an etcd_cluster, and Service that of the first of a
	// group of services. Host and URLs are set if it is neither.
	Cluster, Service, Host, URLs string
}

// mayBe is true when in doubt, as any name or proxy may lead to any cluster. Equal
// destinations are certainly one cluster.
func (d *Destination) mayBe(other *Destination) bool {
	return d.Cluster == "" || other.Cluster == "" || d.Cluster == other.Cluster
}

// DestinationOf remembers its answers in known, as many blocks share a connection.
func (c *Config) DestinationOf(via Connection, known map[Connection]*Destination) *Destination {
	if via = via.Anonymous(); known[via] != nil {
		return known[via]
	}
	switch s := c.ServerOf(via); {
	case s.Cluster != nil:
		known[via] = &Destination{Cluster: s.Address()}
	case s.Services != nil:
		known[via] = &Destination{Service: s.Address()}
	default:
		known[via] = &Destination{Host: via.Host, URLs: strings.Join(slices.Sorted(strings.SplitSeq(via.URLs, ",")), ",")}
	}
	return known[via]
}

// checkPlainText refuses the blocks that are sure to speak plain text to a
// cluster's TLS port, as one does that lacks cluster. It needs the auth groups.
func (c *Config) checkPlainText() (diags hcl.Diagnostics) {
	known := map[Connection]*Cluster{}
	check := func(res *Block, via Connection) {
		block, ok := known[via]
		if !ok {
			block = c.tlsClusterAt(via)
			known[via] = block
		}
		// A block that goes before the cluster may find another server there.
		if block != nil && !res.IgnoreFailure && !slices.Contains(block.Needs, res.Base) {
			diags = append(diags, diagnostic(hcl.DiagError, res.Range, "Missing cluster",
				"%s would connect to %s, where %s speaks only TLS. Add cluster = %[3]s, in place of any host, port or endpoints.",
				res.Address, via.URLs, block.Address))
		}
	}
	for _, k := range c.Keys {
		check(k.Block, k.Connection)
	}
	for _, p := range c.Prefixes {
		check(p.Block, p.Connection)
	}
	for _, g := range c.AuthGroups {
		// All use the first one's connection, so the others fail only with it.
		if c.tlsClusterAt(g.Blocks[0].Connection) != nil {
			for _, b := range g.Blocks {
				check(b.Block, b.Connection)
			}
		}
	}
	return diags
}

// tlsClusterAt returns the cluster that serves TLS at every URL of a plain-text
// connection, or nil.
func (c *Config) tlsClusterAt(via Connection) *Cluster {
	for _, block := range c.Clusters {
		missed := func(raw string) bool {
			address, plain := strings.CutPrefix(raw, "http://")
			return !plain || !block.servesTLS(via.Host, address)
		}
		if !slices.ContainsFunc(strings.Split(via.URLs, ","), missed) {
			return block
		}
	}
	return nil
}

// servesTLS reports whether a member on a host certainly takes only TLS at an address.
func (c *Cluster) servesTLS(on, address string) bool {
	wildcard := strings.Replace("://"+address, "://127.0.0.1:", "://0.0.0.0:", 1)
	return slices.ContainsFunc(c.Spec.Members, func(m *spec.ClusterMember) bool {
		urls := m.Settings(c.Spec.TLS.Goal(), host.Layout{}).URLs("listen_client_urls")
		listens := func(scheme string) bool {
			return slices.Contains(urls, scheme+"://"+address) || slices.Contains(urls, scheme+wildcard)
		}
		return m.Spec.Host == on && !m.Bridged() && listens("https") && !listens("http")
	})
}

// BlocksOf returns the addresses of the cluster that has a name, and of the blocks that use it.
func (c *Config) BlocksOf(name string) (addresses []string) {
	var servers []Server
	for _, services := range GroupServices(c.Services) {
		servers = append(servers, Server{Services: services})
	}
	for _, cluster := range c.Clusters {
		servers = append(servers, Server{Cluster: cluster})
	}
	for _, s := range slices.DeleteFunc(servers, func(s Server) bool { return !s.Named(name) }) {
		add := func(b *Block, via Connection) {
			if s.ReachedBy(via) {
				addresses = append(addresses, b.Address)
			}
		}
		addresses = append(addresses, s.Address())
		for _, b := range s.Services {
			addresses = append(addresses, b.Address)
		}
		for _, b := range c.Certificates {
			add(b.Block, Connection{Cluster: b.Cluster})
		}
		for _, b := range c.Backups {
			add(b.Block, Connection{Cluster: b.Cluster})
		}
		for _, b := range c.Stores {
			add(b.Block, Connection{Cluster: b.Cluster})
		}
		for _, b := range c.AuthBlocks {
			add(b.Block, b.Connection)
		}
		for _, b := range c.Keys {
			add(b.Block, b.Connection)
		}
		for _, b := range c.Prefixes {
			add(b.Block, b.Connection)
		}
	}
	return addresses
}
