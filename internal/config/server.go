package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
)

// Server is a cluster that the files declare, as services or as an etcd_cluster. The zero Server stands for none.
type Server struct {
	Services []*Service
	Cluster  *Cluster
}

// ServerOf returns the declared server that a connection leads to.
func (c *Config) ServerOf(via Connection) Server {
	if via.Cluster != "" {
		return Server{Cluster: c.Cluster(via.Cluster)}
	}
	for _, s := range c.index.candidates(via) {
		if s.ReachedBy(via) {
			return s
		}
	}
	return Server{}
}

// ReachedBy reports whether a connection leads to the server.
func (s Server) ReachedBy(c Connection) bool {
	switch {
	case c.Cluster != "":
		return s.Cluster != nil && s.Cluster.Address == c.Cluster
	case s.Cluster == nil:
		return slices.ContainsFunc(s.Services, func(s *Service) bool { return c.Reaches(s.Host, s.Spec.Settings) })
	}
	return slices.ContainsFunc(s.Cluster.Spec.Members, func(m *spec.ClusterMember) bool {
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

// maybeSameCluster is false only for two different etcd_cluster blocks, since a name or a proxy may lead to any cluster.
func (d *Destination) maybeSameCluster(other *Destination) bool {
	return d.Cluster == "" || other.Cluster == "" || d.Cluster == other.Cluster
}

// DestinationOf remembers its answers in known, as many blocks share a connection.
func (c *Config) DestinationOf(via Connection, known map[Connection]*Destination) *Destination {
	via = via.Anonymous()
	if known[via] != nil {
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
