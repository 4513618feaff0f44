package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/resources"
)

// authGroup is the roles, the users and the etcd_auth of one cluster.
type authGroup struct {
	// server has no members if the files do not declare them.
	server server
	// blocks starts with the one whose connection all of them use.
	blocks       []*authBlock
	auth         *authBlock
	roles, users map[string]*authBlock
}

// groupAuth also hands root's login to the members. It goes by all the files, so
// that a run with a target gets in too.
func (c *Config) groupAuth() (diags hcl.Diagnostics) {
	for _, b := range c.authBlocks {
		g := c.authGroupOf(b.connection)
		if g == nil {
			g = &authGroup{server: c.serverOf(b.connection), roles: map[string]*authBlock{}, users: map[string]*authBlock{}}
			c.authGroups = append(c.authGroups, g)
		}
		if other := g.add(b); other != nil {
			diags = append(diags, diagnostic(hcl.DiagError, b.at, "Duplicate block", "%s and %s (%s) manage the same thing in one cluster.", b.Address, other.Address, other.at))
		}
	}
	for _, g := range c.authGroups {
		diags = append(diags, g.check()...)
		for _, s := range g.server.services {
			g.admit(&s.spec.Login)
		}
		if g.server.cluster != nil {
			for _, m := range g.server.cluster.members {
				g.admit(&m.Spec.Login)
			}
		}
	}
	return diags
}

// authGroupOf returns the group of the cluster that a connection leads to, or nil.
func (c *Config) authGroupOf(via connection) *authGroup {
	urls := strings.Split(via.urls, ",")
	sharesURL := func(b *authBlock) bool {
		return slices.ContainsFunc(strings.Split(b.connection.urls, ","), func(u string) bool {
			return u != "" && slices.Contains(urls, u) && (b.connection.on == via.on || !member.IsLoopback(u))
		})
	}
	for _, g := range c.authGroups {
		if g.server.reachedBy(via) || slices.ContainsFunc(g.blocks, sharesURL) {
			return g
		}
	}
	return nil
}

// add returns the block that had the same place, if any.
func (g *authGroup) add(b *authBlock) (other *authBlock) {
	at := len(g.blocks)
	switch {
	case b.role != nil:
		other, g.roles[b.role.Name] = g.roles[b.role.Name], b
	case b.user != nil:
		other, g.users[b.user.Name] = g.users[b.user.Name], b
	default:
		other, g.auth, at = g.auth, b, 0
	}
	g.blocks = slices.Insert(g.blocks, at, b)
	return other
}

func (g *authGroup) check() (diags hcl.Diagnostics) {
	lead := g.blocks[0]
	for _, b := range g.blocks {
		if b.connection.anonymous() != lead.connection.anonymous() {
			diags = append(diags, diagnostic(hcl.DiagWarning, b.at, "Another connection is used",
				"The users, roles and auth of one cluster are applied together, through the address and certificates of %s. Give this block the same.", lead.Address))
		}
		if b.user == nil {
			continue
		}
		for _, name := range b.user.Roles {
			if role := g.roles[name]; role != nil && role.role.Delete {
				diags = append(diags, diagnostic(hcl.DiagError, b.at, "A user's role is deleted", "%s deletes a role that %s is to have. Take it out of roles.", role.Address, b.Address))
			}
		}
	}
	return diags
}

// logins are the ways in as an administrator. There are several because a run may
// find the password that it is about to set, or the one before.
func (g *authGroup) logins() (logins []etcd.Login) {
	add := func(username, password string) {
		if l := (etcd.Login{Username: username, Password: password}); password != "" && !slices.Contains(logins, l) {
			logins = append(logins, l)
		}
	}
	if g.auth != nil {
		add(resources.Root, g.auth.auth.RootPassword)
	}
	for _, b := range g.blocks {
		add(b.connection.username, b.connection.password)
		if declared := g.users[b.connection.username]; declared != nil {
			add(declared.user.Name, declared.user.Password)
		}
	}
	if g.auth != nil && len(logins) > 0 {
		// A certificate for root may yet get in where no password does.
		logins = append(logins, etcd.Login{})
	}
	return logins
}

// admit puts the group's logins behind a member's own.
func (g *authGroup) admit(own *member.Login) {
	switch logins := g.logins(); {
	case g.auth == nil || len(logins) == 0:
	case own.Username == "":
		own.Username, own.Password, own.Fallbacks = logins[0].Username, logins[0].Password, logins[1:]
	default:
		own.Fallbacks = logins
	}
}

// route logs a block in that has no username. A cluster's route does so already.
func (g *authGroup) route(route resources.Route, via connection) resources.Route {
	if g == nil || g.auth == nil || via.username != "" || via.cluster != "" {
		return route
	}
	admitted := resources.Admitted{Route: route, Logins: g.logins()}
	for name := range g.users {
		admitted.Users = append(admitted.Users, name)
	}
	return admitted
}

// implied returns the addresses that a target on the block covers too.
func (g *authGroup) implied(b *authBlock) (addresses []string) {
	for _, other := range g.blocks {
		if b.auth != nil && b.auth.Enabled || b.user != nil && other.role != nil && slices.Contains(b.user.Roles, other.role.Name) {
			addresses = append(addresses, other.Address)
		}
	}
	return addresses
}

// addAuth comes before whatever calls connect, which orders data after these nodes.
func (r *Run) addAuth() {
	for _, g := range r.config.authGroups {
		auth := &resources.Auth{}
		var blocks []engine.Block
		for _, b := range g.blocks {
			if !r.covers(b.resource) {
				continue
			}
			switch {
			case b.role != nil:
				auth.Roles = append(auth.Roles, *b.role)
			case b.user != nil:
				auth.Users = append(auth.Users, *b.user)
			default:
				auth.Switch = b.auth
			}
			auth.Timeout, blocks = max(auth.Timeout, b.timeout), append(blocks, r.dataBlock(b.resource, b.connection))
		}
		if len(blocks) == 0 {
			continue
		}
		// Blocks are reported in the order in which they are applied.
		if auth.Switch != nil && auth.Switch.Enabled {
			blocks = append(blocks[1:], blocks[0])
		}
		via := g.blocks[0].connection.anonymous()
		if via.cluster != "" && r.clusters[via.cluster] == nil {
			// The target leaves the cluster out, so the covered blocks have an address.
			via = g.blocks[slices.IndexFunc(g.blocks, func(b *authBlock) bool { return r.covers(b.resource) })].connection.anonymous()
		}
		route := r.route(via)
		if via.cluster == "" || g.auth == nil {
			route = resources.Admitted{Route: route, Logins: g.logins()}
		}
		declared, after := r.serverFor(via)
		auth.Connection = resources.NewConnection(route, declared)
		auth.Connection.Leaving = r.destroys(declared)
		auth.WholeCluster = auth.Connection.Leaving && g.server.cluster != nil
		r.closers = append(r.closers, auth.Connection.Close)
		r.authNodes[g] = r.addNode(auth, blocks...)
		r.authNodes[g].After = after
	}
}
