package config

import (
	"context"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/resources"
)

// server is a node that runs members.
type server struct {
	// node is nil for a cluster that the run only connects to.
	node     *engine.Node
	resource interface {
		resources.Server
		Status(context.Context) status.Cluster
	}
	// It is made from services or from a cluster.
	services []*service
	cluster  *clusterBlock
}

func (c *Config) serverOf(via connection) server {
	for _, block := range c.clusters {
		if s := (server{cluster: block}); s.reachedBy(via) {
			return s
		}
	}
	for _, services := range groupServices(c.services) {
		if s := (server{services: services}); s.reachedBy(via) {
			return s
		}
	}
	return server{}
}

// reachedBy reports whether a connection leads to the server.
func (s server) reachedBy(c connection) bool {
	if s.cluster == nil {
		return slices.ContainsFunc(s.services, func(s *service) bool { return c.reaches(s.on, s.spec.Settings) })
	}
	return c.cluster == s.cluster.Address || slices.ContainsFunc(s.cluster.members, func(m *clusterMember) bool {
		return c.reaches(m.on, m.Settings(s.cluster.tls.Enabled, host.Layout{}))
	})
}

func (s server) address() string {
	if s.cluster != nil {
		return s.cluster.Address
	}
	return s.services[0].Address
}

func (s server) name() string {
	if s.cluster != nil {
		return s.cluster.name
	}
	return s.services[0].spec.Name
}

// named also knows the token, under which status lists a cluster of services.
func (s server) named(name string) bool {
	if s.cluster != nil {
		return s.cluster.named(name)
	}
	return slices.ContainsFunc(s.services, func(s *service) bool {
		return s.named(name) || s.spec.Settings.Text("initial_cluster_token") == name
	})
}

// A destination is what the files show of where a connection leads.
type destination struct {
	// cluster is the address of an etcd_cluster, and service that of the first of a
	// group of services. on and urls are set if it is neither.
	cluster, service, on, urls string
}

// mayBe errs towards yes, as any name or proxy may lead to any cluster. Equal
// destinations are certainly one cluster.
func (d *destination) mayBe(other *destination) bool {
	return d.cluster == "" || other.cluster == "" || d.cluster == other.cluster
}

// destinationOf remembers its answers in known, as many blocks share a connection.
func (c *Config) destinationOf(via connection, known map[connection]*destination) *destination {
	if via = via.anonymous(); known[via] != nil {
		return known[via]
	}
	switch s := c.serverOf(via); {
	case s.cluster != nil:
		known[via] = &destination{cluster: s.address()}
	case s.services != nil:
		known[via] = &destination{service: s.address()}
	default:
		known[via] = &destination{on: via.on, urls: strings.Join(slices.Sorted(strings.SplitSeq(via.urls, ",")), ",")}
	}
	return known[via]
}
