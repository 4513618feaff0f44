package run

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/resources/backup"
	"github.com/etcdform/etcdform/resources/cluster"
	"github.com/etcdform/etcdform/resources/service"
)

// A server is a cluster that the files declare, as services or as an etcd_cluster, with its resource.
type server struct {
	declared config.Server
	resource interface {
		change.Resource
		connect.Server
		connect.Route
		site.Cluster
		Status(context.Context) status.Cluster
	}
	// cluster is the resource of an etcd_cluster, and nil for services.
	cluster *cluster.Cluster
}

func (r *run) buildServers() {
	covered := slices.DeleteFunc(slices.Clone(r.files.Services), func(s *config.Service) bool { return !r.covers(s.Block) })
	for _, services := range config.GroupServices(covered) {
		group := &service.Group{}
		for _, s := range services {
			group.Services = append(group.Services, &service.Service{
				Address: s.Address, Spec: &s.Spec, Site: r.hosts[s.Host], Action: r.actionOf(s), IgnoreFailure: s.IgnoreFailure,
				RecreateEmpty: slices.ContainsFunc(r.options.RecreateEmpty, s.Named),
			})
		}
		r.servers = append(r.servers, server{declared: config.Server{Services: services}, resource: group})
	}
	for _, block := range r.files.Clusters {
		if !r.needs(block.Block) {
			continue
		}
		known, recorded := r.recorded.Cluster(block.Address)
		c := &cluster.Cluster{
			Address: block.Address, Spec: &block.Spec, Hosts: r.hosts, Recorded: recorded, RecordedRevoked: known.Revoked, Prune: r.options.Prune,
			RecreateEmpty: slices.ContainsFunc(r.options.RecreateEmpty, block.Named), Consent: r.options.Consent,
			NoDisruption: r.options.NoDisruption, OneOfSeveral: len(r.files.Clusters) > 1 || len(r.files.Services) > 0,
		}
		if r.options.Unattended != nil {
			c.Allows = func(step change.Change) bool { return r.allows(block.Address, step) }
		}
		for _, address := range slices.Sorted(maps.Keys(r.files.Hosts)) {
			c.Sites = append(c.Sites, r.hosts[address])
		}
		// This machine is searched only where the cluster is known to be on it: a trial cluster of the same name must
		// not be taken for the real one.
		if known.Local || slices.ContainsFunc(block.Spec.Members, func(m *spec.ClusterMember) bool { return m.Spec.Host == "" }) {
			c.Sites = append(c.Sites, r.hosts[""])
		}
		r.onClose(c.Close)
		r.servers = append(r.servers, server{declared: config.Server{Cluster: block}, resource: c, cluster: c})
	}
}

// cluster returns the resource of the etcd_cluster at an address, or nil if the targets leave it out.
func (r *run) cluster(address string) *cluster.Cluster {
	if at := slices.IndexFunc(r.servers, func(s server) bool { return s.declared.Address() == address }); at >= 0 {
		return r.servers[at].cluster
	}
	return nil
}

// chooseServer returns the one that a command works on.
func (r *run) chooseServer() (server, error) {
	var names []string
	var chosen []server
	for _, s := range r.servers {
		names = append(names, s.declared.Name())
		if r.options.Cluster == "" || s.declared.Named(r.options.Cluster) {
			chosen = append(chosen, s)
		}
	}
	switch all := strings.Join(names, ", "); {
	case len(names) == 0:
		return server{}, change.Refuse("the files declare no cluster and no service")
	case len(chosen) == 0:
		return server{}, change.Refuse(hint.Cluster+" %s: the files have only %s", r.options.Cluster, all)
	case len(chosen) > 1:
		return server{}, change.Refuse("the files have several clusters (%s): choose one with "+hint.Cluster+" and its name or address", all)
	}
	return chosen[0], nil
}

// namedServers returns the one that the options name, or else all.
func (r *run) namedServers() ([]server, error) {
	if r.options.Cluster == "" {
		return r.servers, nil
	}
	s, err := r.chooseServer()
	return []server{s}, err
}

func (r *run) timers(b *config.Backup) *backup.Timers {
	c := r.cluster(b.Cluster)
	return &backup.Timers{
		Address: b.Address, Name: b.Name, Schedule: b.Schedule, Directory: b.Directory, Keep: b.Keep,
		ClusterSpec: c.Spec, Cluster: c, Hosts: r.hosts, Sites: c.Sites,
	}
}
