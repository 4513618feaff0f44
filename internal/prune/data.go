package prune

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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

// owner returns a block that has the item at a destination, or that may have:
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

// A route is how to get to the server of a recorded connection today.
type route struct {
	via config.Connection
	// gone says that the server is being removed as well.
	gone bool
	err  error
}

func recordedConnection(on string, k *record.Key) config.Connection {
	return config.Connection{
		Cluster: k.Cluster, Host: on, URLs: strings.Join(k.Endpoints, ","),
		CAFile: k.CAFile, CertFile: k.CertFile, KeyFile: k.KeyFile, Username: k.Username,
	}
}

// route takes the addresses of the servers that the connection once reached.
func (p *pruner) route(via config.Connection, servers []string) route {
	found, known := p.routes[via]
	if known {
		return found
	}
	s := p.files.ServerOf(via)
	stays := func(s *config.Service) bool { return s.Action != spec.ActionDelete }
	switch {
	case s.Cluster == nil && s.Services == nil && len(servers) > 0:
		found.gone = !slices.ContainsFunc(servers, func(address string) bool { return p.declared[address] != nil })
	case s.Services != nil && !slices.ContainsFunc(s.Services, stays):
		found.gone = true
	case s.Services != nil && !slices.ContainsFunc(s.Services, (*config.Service).Runs):
		found.err = errors.New("the files do not run its server: start that, then prune")
	}
	if found.gone = found.gone || via.Cluster != "" && s.Cluster == nil; found.err == nil {
		found.err = p.checkHost(via.Host)
	}
	if found.err == nil {
		found.via, found.err = p.logIn(via, s)
	}
	p.routes[via] = found
	return found
}

// logIn finds the password that the record does not hold.
func (p *pruner) logIn(via config.Connection, s config.Server) (config.Connection, error) {
	g := p.files.AuthGroupOf(via)
	if g != nil && g.Auth != nil && len(g.Logins()) > 0 || via.Cluster != "" && s.Cluster != nil && s.Cluster.Spec.TLS.Enabled {
		// The connection logs in as root.
		return via.Anonymous(), nil
	}
	logins := p.loginsAt(p.locate(via))
	if g != nil && g.Users[via.Username] != nil && g.Users[via.Username].User.Password != "" {
		logins = append(logins, login{username: via.Username, password: g.Users[via.Username].User.Password})
	}
	at := slices.IndexFunc(logins, func(l login) bool { return l.username == via.Username })
	if at < 0 {
		at = slices.IndexFunc(logins, func(l login) bool { return l.username == spec.Root })
	}
	switch {
	case via.Username == "" && via.CertFile != "":
	case len(logins) > 0:
		via.Username, via.Password = logins[max(at, 0)].username, logins[max(at, 0)].password
	case via.Username != "":
		return via, fmt.Errorf(
			`it was applied as user %s, the record holds no password, and no block logs in to that server any more: `+
				`keep one that does, or put this block back with action = "delete"`, via.Username)
	}
	return via, nil
}

type login struct {
	by                 *config.Block
	username, password string
}

// loginsAt returns the logins that the files use at a destination.
func (p *pruner) loginsAt(at *config.Destination) (logins []login) {
	add := func(by *config.Block, via config.Connection) {
		if via.Username != "" && *p.locate(via) == *at {
			logins = append(logins, login{by, via.Username, via.Password})
		}
	}
	for _, b := range p.files.AuthBlocks {
		add(b.Block, b.Connection)
	}
	for _, k := range p.files.Keys {
		add(k.Block, k.Connection)
	}
	for _, block := range p.files.Prefixes {
		add(block.Block, block.Connection)
	}
	if block := p.files.Cluster(at.Cluster); block != nil {
		own := block.Spec.Members[0].Spec.Login
		add(block.Block, config.Connection{Cluster: at.Cluster, Username: own.Username, Password: own.Password})
	}
	for _, group := range config.GroupServices(p.files.Services) {
		for _, s := range group {
			if own := s.Spec.Login; group[0].Address == at.Service && own.Username != "" {
				logins = append(logins, login{s.Block, own.Username, own.Password})
			}
		}
	}
	return logins
}
