package prune

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/spec"
)

// An item is a key, a role or a user, by the type of block that declares one.
type item struct{ kind, name string }

// owned says that a block has an item at a destination.
type owned struct {
	by *config.Block
	at *config.Destination
}

func (p *pruner) locate(via config.Connection) *config.Destination {
	return p.files.DestinationOf(via, p.destinations)
}

func (p *pruner) findOwners() {
	p.owners = map[item][]owned{}
	own := func(d item, by *config.Block, via config.Connection) {
		p.owners[d] = append(p.owners[d], owned{by: by, at: p.locate(via)})
	}
	for _, k := range p.files.Keys {
		if k.Spec.Action != spec.KeyWatch {
			own(item{"etcd_key", k.Spec.Key}, k.Block, k.Connection)
		}
	}
	for _, block := range p.files.Prefixes {
		for _, k := range block.Keys {
			own(item{"etcd_key", k.Key}, block.Block, block.Connection)
		}
	}
	for _, b := range p.files.AuthBlocks {
		own(item{entryOf(b.Block).Type, b.Name()}, b.Block, b.Connection)
	}
}

// owner returns a block that has the item at a destination, or may have it there:
// any name or proxy may lead to any cluster.
func (p *pruner) owner(d item, at *config.Destination) (by *config.Block, certain bool) {
	if p.owners == nil {
		p.findOwners()
	}
	for _, c := range p.owners[d] {
		if *c.at == *at {
			return c.by, true
		}
		if p.declared[c.by.Address] != nil && (c.at.URLs != "" || at.URLs != "") {
			by = c.by
		}
	}
	return by, false
}

// takeAuth never opens a cluster to everyone because a block was deleted.
func (p *pruner) takeAuth(e record.Resource) bool {
	if e.Key != nil {
		if _, certain := p.owner(item{kind: e.Type}, p.locate(recordedConnection(e.Host, e.Key))); certain {
			return false
		}
	}
	return p.forget(e, change.Warning, "auth stays on, and root keeps its password: to turn it off, apply the block with enabled = false")
}

func (p *pruner) takeData(e record.Resource, k *record.Key, kind string, names [][]byte) bool {
	via := recordedConnection(e.Host, k)
	if len(k.Name) == 0 || via.Cluster == "" && via.URLs == "" {
		return p.forgetSecret(e)
	}
	at, data := p.locate(via), Data{Entry: e}
	var possibleOwner *config.Block
	for _, name := range names {
		d := item{kind, string(name)}
		if by, certain := p.owner(d, at); by == nil {
			data.Names = append(data.Names, d.name)
			p.owners[d] = append(p.owners[d], owned{by: &config.Block{}, at: at})
		} else if !certain {
			possibleOwner = by
		}
	}
	switch {
	case len(data.Names) == 0 && possibleOwner != nil:
		return p.forget(e, change.Warning, "nothing is deleted: %s declares the same, and may lead to the same cluster", possibleOwner.Address)
	case len(data.Names) == 0:
		return false
	}
	route := p.route(via, k.Servers)
	switch user := p.userOf(item{kind, data.Names[0]}, at); {
	case route.gone:
		return p.forget(e, change.Remark, "its server has left the files too, so it stays in that server's data")
	case route.err != nil:
		return p.refuse(e, "%w", route.err)
	case user != nil:
		return p.refuse(e, "%s still uses %s: change that block, or put this one back", user.Address, data.Names[0])
	}
	data.Via = route.via
	p.found.Data = append(p.found.Data, data)
	return true
}

// userOf returns a block that is granted the role, or logs in as the user.
func (p *pruner) userOf(d item, at *config.Destination) *config.Block {
	switch d.kind {
	case "etcd_role":
		for _, b := range p.files.AuthBlocks {
			if b.User != nil && slices.Contains(b.User.Roles, d.name) && *p.locate(b.Connection) == *at {
				return b.Block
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
