package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/resources"
)

func (r *Run) block(res *resource) engine.Block {
	b := res.Block
	b.Host = r.site(res.on).Name()
	return b
}

// dataBlock needs a quorum and not a converged cluster, so its cluster's failure
// does not skip it.
func (r *Run) dataBlock(res *resource, c connection) engine.Block {
	b := r.block(res)
	if c.cluster == "" {
		return b
	}
	// The instances of a block share one list, which the engine relies on.
	id := [2]string{res.Base, c.cluster}
	if r.dataNeeds[id] == nil {
		base := r.config.cluster(c.cluster).Base
		r.dataNeeds[id] = slices.DeleteFunc(slices.Clone(b.Needs), func(need string) bool { return need == base })
	}
	b.Needs, b.Host = r.dataNeeds[id], ""
	return b
}

func (r *Run) addNode(resource change.Resource, blocks ...engine.Block) *engine.Node {
	node := &engine.Node{Resource: resource, Blocks: blocks}
	r.nodes = append(r.nodes, node)
	return node
}

func (r *Run) addInstallations() {
	for _, i := range r.config.installations {
		if r.covers(i.resource) {
			site := r.site(i.on)
			site.Covered = append(site.Covered, i.Block.Address)
			r.addNode(&resources.Installation{Declared: i.Declared, Site: site, Delete: i.delete}, r.block(i.resource))
		}
	}
}

// installationsFor returns the blocks that may put a member's etcd on its host.
func (c *Config) installationsFor(on string, spec *member.Spec, of *resource) (bases []string) {
	for _, i := range c.installations {
		wanted := spec.Installation.Version
		fits := wanted == nil || (i.Version != nil && *i.Version == *wanted)
		// An installation that the files order after the service stays there.
		if i.on == on && !i.delete && fits && spec.Program == "" && !slices.Contains(i.Needs, of.Base) {
			bases = append(bases, i.Base)
		}
	}
	return bases
}

func (r *Run) addServices() {
	installations := slices.Clone(r.nodes)
	covered := slices.DeleteFunc(slices.Clone(r.config.services), func(s *service) bool { return !r.covers(s.resource) })
	for _, group := range groupServices(covered) {
		services := &resources.Services{}
		node := r.addNode(services)
		for _, s := range group {
			site, spec := r.site(s.on), s.spec
			spec.Machine, spec.Declared = site.Machine, site.Installations
			site.Leave(spec.Name)
			r.managed[s.on] = true
			if s.action == resources.ActionDelete {
				site.Deleted = append(site.Deleted, spec.Name)
			}
			services.Members = append(services.Members, &resources.Service{
				Address: s.Address, Spec: &spec, Site: site, Action: s.action, IgnoreFailure: s.IgnoreFailure,
				Refound: slices.ContainsFunc(r.options.Refound, s.named),
			})
			block := r.block(s.resource)
			block.Needs = slices.Concat(block.Needs, r.config.installationsFor(s.on, &s.spec, s.resource))
			node.Blocks = append(node.Blocks, block)
		}
		// An installation is deleted once the members have left it.
		for _, i := range installations {
			if i.Resource.(*resources.Installation).Delete {
				i.After = append(i.After, node)
			}
		}
		r.servers = append(r.servers, server{node: node, resource: services, services: group})
	}
}

// connect returns the client for a connection, and the nodes that run before
// its first use.
func (r *Run) connect(c connection) (*resources.Connection, []*engine.Node) {
	declared, after := r.serverFor(c)
	group := r.config.authGroupOf(c)
	if r.connections[c] == nil {
		r.connections[c] = resources.NewConnection(group.route(r.route(c), c), declared)
	}
	if node := r.authNodes[group]; node != nil {
		after = append(after, node)
		r.connections[c].Unsettled = func() bool { return node.Resource.(*resources.Auth).Unsettled(c.username) }
	}
	return r.connections[c], after
}

// serverFor returns the declared server that a connection leads to, if any, and
// the nodes that may bring it up.
func (r *Run) serverFor(c connection) (declared resources.Server, after []*engine.Node) {
	for _, s := range r.servers {
		if s.reachedBy(c) {
			return s.resource, []*engine.Node{s.node}
		}
		// A name or a proxy may lead to any of them.
		after = append(after, s.node)
	}
	return nil, after
}

func (r *Run) route(c connection) resources.Route {
	if c.cluster != "" {
		return resources.As(r.clusters[c.cluster], c.username, c.password)
	}
	return &resources.Address{
		Host: r.site(c.on).Host, URLs: strings.Split(c.urls, ","),
		CAFile: c.caFile, CertFile: c.certFile, KeyFile: c.keyFile, Username: c.username, Password: c.password,
	}
}

// addKeys batches the keys that share a connection and a place in the order.
func (r *Run) addKeys() {
	type batch struct {
		connection   connection
		needs, watch string
	}
	nodes := map[batch]*engine.Node{}
	var base, needs string
	for _, k := range r.config.keys {
		if !r.covers(k.resource) {
			continue
		}
		if k.Base != base {
			base, needs = k.Base, strings.Join(k.Needs, "\n")
		}
		id := batch{connection: k.connection, needs: needs}
		if k.Action == "watch" {
			id.watch = k.Address
		}
		if nodes[id] == nil {
			connection, after := r.connect(k.connection)
			nodes[id] = r.addNode(&resources.Keys{Connection: connection})
			nodes[id].After = after
		}
		node := nodes[id]
		keys := node.Resource.(*resources.Keys)
		keys.Keys, node.Blocks = append(keys.Keys, k.Key), append(node.Blocks, r.dataBlock(k.resource, k.connection))
	}
}
