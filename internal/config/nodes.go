package config

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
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

// connect returns the client for a connection, and the nodes that run before
// its first use.
func (r *Run) connect(c connection) (*resources.Connection, []*engine.Node) {
	declared, after := r.serverFor(c)
	group := r.config.authGroupOf(c)
	if r.connections[c] == nil {
		r.connections[c] = resources.NewConnection(group.route(r.route(c), c), declared)
		r.connections[c].Leaving = r.destroys(declared)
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

// destroys reports whether the run removes members of a declared server.
func (r *Run) destroys(declared resources.Server) bool {
	return r.options.Destroying && slices.ContainsFunc(r.servers, func(s server) bool { return s.resource == declared && s.node != nil })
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
