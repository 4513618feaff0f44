package run

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/resources"
)

type authNode struct {
	node *engine.Node
	auth *resources.Auth
}

func (b *builder) route(via config.Connection) connect.Route {
	if via.Cluster != "" {
		return connect.As(b.run.cluster(via.Cluster), via.Username, via.Password)
	}
	return &connect.Address{
		Host: b.run.hosts[via.Host].Host, URLs: strings.Split(via.URLs, ","),
		CAFile: via.CAFile, CertFile: via.CertFile, KeyFile: via.KeyFile, Username: via.Username, Password: via.Password,
	}
}

// open returns a new connection, and the nodes that write its certificate or may bring its server up.
func (b *builder) open(via config.Connection, route connect.Route) (c *connect.Connection, after []*engine.Node) {
	certificates, pending := b.certificatesOf(via)
	c = &connect.Connection{Route: route, LoginPending: pending}
	b.run.onClose(c.Close)
	for _, s := range b.run.servers {
		if s.declared.ReachedBy(via) {
			node := b.serverNodes[s.declared.Address()]
			c.Server, c.Destroying = s.resource, b.run.op.destroys && node != nil
			return c, append(certificates, node)
		}
	}
	// A name or a proxy may lead to any server.
	for _, s := range b.run.servers {
		after = append(after, b.serverNodes[s.declared.Address()])
	}
	return c, append(after, certificates...)
}

// connect returns the connection that equal blocks share, and the nodes that run before its first use.
func (b *builder) connect(via config.Connection) (*connect.Connection, []*engine.Node) {
	route, group := b.route(via), b.run.files.AuthGroupOf(via)
	// A cluster's route logs in by itself.
	if group != nil && group.Auth != nil && via.Username == "" && via.Cluster == "" {
		route = connect.WithLogins{Route: route, Logins: group.Logins(), Users: slices.Collect(maps.Keys(group.Users))}
	}
	c, after := b.open(via, route)
	if a, ok := b.auths[group]; ok {
		after = append(after, a.node)
		certificatePending := c.LoginPending
		c.LoginPending = func() bool { return certificatePending() || a.auth.LoginPending(via.Username) }
	}
	b.connections[via] = cmp.Or(b.connections[via], c)
	return b.connections[via], after
}

func (b *builder) addAuth() {
	for _, g := range b.run.files.AuthGroups {
		covered := slices.DeleteFunc(slices.Clone(g.Blocks), func(c *config.AuthBlock) bool { return !b.run.covers(c.Block) })
		if len(covered) == 0 {
			continue
		}
		auth := &resources.Auth{}
		var blocks []engine.Block
		for _, c := range covered {
			switch {
			case c.Role != nil:
				auth.Roles = append(auth.Roles, resources.Role(*c.Role))
			case c.User != nil:
				auth.Users = append(auth.Users, resources.User(*c.User))
			default:
				auth.Switch = (*resources.AuthSwitch)(c.Switch)
			}
			auth.Timeout, blocks = max(auth.Timeout, c.Timeout), append(blocks, b.clientBlock(c.Block, c.Connection.Cluster))
		}
		// Blocks are reported in the order in which they are applied.
		if auth.Switch != nil && auth.Switch.Enabled {
			blocks = append(blocks[1:], blocks[0])
		}
		via := g.Blocks[0].Connection.Anonymous()
		if via.Cluster != "" && b.run.cluster(via.Cluster) == nil {
			// The target leaves the cluster out, so the covered blocks have an address.
			via = covered[0].Connection.Anonymous()
		}
		route := b.route(via)
		if via.Cluster == "" || g.Auth == nil {
			route = connect.WithLogins{Route: route, Logins: g.Logins()}
		}
		connection, after := b.open(via, route)
		auth.Connection, auth.WholeCluster = connection, connection.Destroying && g.Server.Cluster != nil
		b.auths[g] = authNode{b.add(auth, after, blocks...), auth}
	}
}

// sensitive has the keys that were last applied as sensitive, which the files may no longer say. A key is known by its
// name, since it may have moved to another block, and by its block, since the record leaves out a secret name.
type sensitive struct{ names, blocks map[string]bool }

func recordedSensitive(recorded *record.Record) sensitive {
	s := sensitive{map[string]bool{}, map[string]bool{}}
	for _, e := range recorded.Resources {
		switch {
		case e.Key != nil && e.Key.Sensitive:
			s.blocks[e.Address], s.names[string(e.Key.Name)] = true, true
		case e.Prefix != nil && e.Prefix.Sensitive:
			s.blocks[e.Address] = true
			for _, name := range e.Prefix.Keys {
				s.names[string(name)] = true
			}
		}
	}
	return s
}

func (s sensitive) mark(address string, k spec.Key) spec.Key {
	k.WasSensitive = s.names[k.Key] || s.blocks[address]
	return k
}

// keyBatches collects the keys that are read and written together.
type keyBatches map[keyBatchID]keyBatch

type keyBatchID struct {
	via          config.Connection
	needs, watch string
}

type keyBatch struct {
	node *engine.Node
	keys *resources.Keys
}

func (b *builder) addKey(batches keyBatches, id keyBatchID, key spec.Key, block engine.Block) {
	batch, ok := batches[id]
	if !ok {
		connection, after := b.connect(id.via)
		batch.keys = &resources.Keys{Connection: connection}
		batch.node = b.add(batch.keys, after)
		batches[id] = batch
	}
	batch.keys.Keys, batch.node.Blocks = append(batch.keys.Keys, resources.Key(key)), append(batch.node.Blocks, block)
}

// addKeys batches the keys that share a connection and a place in the order.
func (b *builder) addKeys(was sensitive) {
	batches := keyBatches{}
	var base, needs string
	for _, k := range b.run.files.Keys {
		if !b.run.covers(k.Block) {
			continue
		}
		if k.Base != base {
			base, needs = k.Base, strings.Join(k.Needs, "\n")
		}
		id := keyBatchID{via: k.Connection, needs: needs}
		if k.Spec.Action == spec.KeyWatch {
			id.watch = k.Address
		}
		b.addKey(batches, id, was.mark(k.Address, k.Spec), b.clientBlock(k.Block, k.Connection.Cluster))
	}
}

func (b *builder) addPrefixes(was sensitive) {
	for _, p := range b.run.files.Prefixes {
		if !b.run.covers(p.Block) {
			continue
		}
		connection, after := b.connect(p.Connection)
		prefix := &resources.Prefix{Address: p.Address, Prefix: p.Prefix, Connection: connection, Keys: p.Keys, Timeout: p.Timeout}
		if len(was.blocks) > 0 {
			// The configuration's own keys serve its other runs too.
			prefix.Keys = make([]spec.Key, len(p.Keys))
			for i, k := range p.Keys {
				prefix.Keys[i] = was.mark(p.Address, k)
			}
		}
		if p.Prune {
			prefix.Prunes = b.run.files.Unclaimed(p)
		}
		b.add(prefix, after, b.clientBlock(p.Block, p.Connection.Cluster))
	}
}
