package config

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/resources"
)

// A datum is a key, a role or a user, by the type of block that declares one.
type datum struct{ kind, name string }

// orphanData is what is to be deleted for one entry.
type orphanData struct {
	entry record.Resource
	via   connection
	names []string
}

func (p *pruner) locate(via connection) *destination {
	return p.config.destinationOf(via, p.destinations)
}

func (p *pruner) findOwners() {
	p.owners = map[datum][]claim{}
	own := func(d datum, by *resource, via connection) {
		p.owners[d] = append(p.owners[d], claim{by: by, at: p.locate(via)})
	}
	for _, k := range p.config.keys {
		if k.Action != "watch" {
			own(datum{"etcd_key", k.Key.Key}, k.resource, k.connection)
		}
	}
	for _, block := range p.config.prefixes {
		for _, k := range block.keys {
			own(datum{"etcd_key", k.Key}, block.resource, block.connection)
		}
	}
	for _, b := range p.config.authBlocks {
		own(datum{b.entry().Type, b.name()}, b.resource, b.connection)
	}
}

// owner returns a block that has the datum at a destination, or that may have:
// any name or proxy may lead to any cluster.
func (p *pruner) owner(d datum, at *destination) (by *resource, certain bool) {
	if p.owners == nil {
		p.findOwners()
	}
	for _, c := range p.owners[d] {
		if *c.at == *at {
			return c.by, true
		}
		if p.run.declared[c.by.Address] != nil && (c.at.urls != "" || at.urls != "") {
			by = c.by
		}
	}
	return by, false
}

// takeAuth never opens a cluster to everyone because a block was deleted.
func (p *pruner) takeAuth(e record.Resource) bool {
	if e.Key != nil {
		if _, certain := p.owner(datum{kind: e.Type}, p.locate(recalledConnection(e.Host, e.Key))); certain {
			return false
		}
	}
	return p.forget(e, change.Warning, "auth stays on, and root keeps its password: to turn it off, apply the block with enabled = false")
}

func (p *pruner) takeData(e record.Resource, k *record.Key, kind string, names [][]byte) bool {
	via := recalledConnection(e.Host, k)
	if len(k.Name) == 0 || via.cluster == "" && via.urls == "" {
		return p.forgetSecret(e)
	}
	at, data := p.locate(via), orphanData{entry: e}
	var rival *resource
	for _, name := range names {
		d := datum{kind, string(name)}
		if by, certain := p.owner(d, at); by == nil {
			data.names = append(data.names, d.name)
			p.owners[d] = append(p.owners[d], claim{by: &resource{}, at: at})
		} else if !certain {
			rival = by
		}
	}
	switch {
	case len(data.names) == 0 && rival != nil:
		return p.forget(e, change.Warning, "nothing is deleted: %s declares the same, and may lead to the same cluster", rival.Address)
	case len(data.names) == 0:
		return false
	}
	way := p.approach(via, k.Servers)
	switch user := p.dependant(datum{kind, data.names[0]}, at); {
	case way.gone:
		return p.forget(e, change.Remark, "its server has left the files too, so it stays in that server's data")
	case way.err != nil:
		return p.refuse(e, "%w", way.err)
	case user != nil:
		return p.refuse(e, "%s still uses %s: change that block, or put this one back", user.Address, data.names[0])
	}
	data.via = way.via
	p.data = append(p.data, data)
	return true
}

// dependant returns a block that is granted the role, or logs in as the user.
func (p *pruner) dependant(d datum, at *destination) *resource {
	switch d.kind {
	case "etcd_role":
		for _, b := range p.config.authBlocks {
			if b.user != nil && slices.Contains(b.user.Roles, d.name) && *p.locate(b.connection) == *at {
				return b.resource
			}
		}
	case "etcd_user":
		for _, l := range p.loginsAt(at) {
			if l.username == d.name {
				return l.by
			}
		}
	}
	return nil
}

// addData returns the nodes that delete keys, and after them roles and users.
func (p *pruner) addData() []*engine.Node {
	r := p.run
	var keyNodes, authNodes []*engine.Node
	keys, auths := map[connection]*engine.Node{}, map[connection]*engine.Node{}
	for _, d := range p.data {
		address, block := d.entry.Address, p.block(d.entry)
		link, after := r.connect(d.via)
		switch {
		case d.entry.Prefix != nil:
			slices.Sort(d.names)
			keyNodes = append(keyNodes, &engine.Node{After: after, Blocks: []engine.Block{block}, Resource: &resources.Prefix{
				Address: address, Prefix: string(d.entry.Prefix.Name), Connection: link, Timeout: connectTimeout,
				Prunes: func(key string) bool {
					_, found := slices.BinarySearch(d.names, key)
					return found
				},
			}})
		case d.entry.Type == "etcd_key":
			if keys[d.via] == nil {
				keys[d.via] = &engine.Node{After: after, Resource: &resources.Keys{Connection: link}}
				keyNodes = append(keyNodes, keys[d.via])
			}
			node := keys[d.via]
			batch := node.Resource.(*resources.Keys)
			batch.Keys = append(batch.Keys, resources.Key{Address: address, Key: d.names[0], Action: "delete", Sensitive: true, Timeout: connectTimeout})
			node.Blocks = append(node.Blocks, block)
		default:
			if auths[d.via] == nil {
				auths[d.via] = &engine.Node{After: after, Resource: &resources.Auth{Connection: link, Timeout: connectTimeout}}
				authNodes = append(authNodes, auths[d.via])
			}
			node := auths[d.via]
			if auth := node.Resource.(*resources.Auth); d.entry.Type == "etcd_role" {
				auth.Roles = append(auth.Roles, resources.Role{Address: address, Name: d.names[0], Delete: true})
			} else {
				auth.Users = append(auth.Users, resources.User{Address: address, Name: d.names[0], Delete: true})
			}
			node.Blocks = append(node.Blocks, block)
		}
	}
	for _, n := range authNodes {
		n.After = slices.Concat(n.After, keyNodes)
	}
	r.nodes = slices.Concat(r.nodes, keyNodes, authNodes)
	return slices.Concat(keyNodes, authNodes)
}
