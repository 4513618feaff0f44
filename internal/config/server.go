package config

import (
	"slices"
	"strings"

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
		return c.Reaches(m.Spec.Host, m.Settings(s.Cluster.Spec.TLS.Enabled, host.Layout{}))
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
