package config

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config/schema"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// AuthBlock is an etcd_role, an etcd_user or an etcd_auth: one of Role, User and Switch is set.
type AuthBlock struct {
	*Block
	Connection Connection
	Timeout    time.Duration

	Role   *spec.Role
	User   *spec.User
	Switch *spec.AuthSwitch
}

// authBlock takes the password that goes with username from the given attribute.
func (r *reader) authBlock(password string) *AuthBlock {
	b := &AuthBlock{Block: r.resource(), Timeout: r.duration("timeout")}
	b.Connection = r.connection(b.Block, password)
	r.config.AuthBlocks = append(r.config.AuthBlocks, b)
	return b
}

// nameAndAction returns the name of a user or role, and whether it is to be deleted.
func (r *reader) nameAndAction() (name string, deleted bool) {
	switch r.block.Name {
	case "":
		r.errorf("", "Missing name", "The label is the name in etcd, and must not be empty.")
	case spec.Root:
		r.errorf("", "root is reserved",
			`The user root comes from etcd_auth and its root_password. The role root is built in: grant it with roles = ["root"].`)
	}
	return r.block.Name, r.choice("action") == "delete"
}

func decodeRole(r *reader) {
	b := r.authBlock("password")
	b.Role = &spec.Role{Address: b.Address}
	b.Role.Name, b.Role.Delete = r.nameAndAction()
	for _, nested := range r.block.Blocks {
		pr := r.nested(nested, schema.Permission)
		p := pr.permission()
		if slices.ContainsFunc(b.Role.Permissions, p.SameKeys) {
			pr.errorf("", "Duplicate permission", `etcd keeps one permission for the same keys. To allow both, give access = "readwrite".`)
		}
		b.Role.Permissions = append(b.Role.Permissions, p)
	}
}

func (r *reader) permission() spec.Permission {
	access := r.choice("access")
	if !r.has("access") {
		r.errorf("", "Missing access", "Give access: read, write or readwrite.")
	}
	r.exclusive("key", "prefix")
	if prefix, ok := r.bytes("prefix"); ok {
		return spec.PrefixPermission(string(prefix), access)
	}
	key, _ := r.bytes("key")
	if len(key) == 0 {
		r.errorf("key", "Missing key", `Give a key or a prefix; prefix = "" covers every key.`)
	}
	return spec.Permission{Key: string(key), Access: access}
}

func decodeUser(r *reader) {
	b := r.authBlock("login_password")
	b.User = &spec.User{Address: b.Address, Password: r.password("password")}
	b.User.Roles = slices.Compact(slices.Sorted(slices.Values(r.list("roles"))))
	if slices.Contains(b.User.Roles, "") {
		r.invalid("roles", "A role's name must not be empty.")
	}
	b.User.Name, b.User.Delete = r.nameAndAction()
	if b.User.Delete {
		b.User.Roles = nil
	}
}

func decodeAuth(r *reader) {
	b := r.authBlock("password")
	b.Switch = &spec.AuthSwitch{Address: b.Address, Enabled: r.boolean("enabled"), RootPassword: r.password("root_password")}
	if b.Switch.Enabled && !r.has("root_password") {
		r.errorf("", "Missing root_password", "etcd turns auth on only when it has a user root.")
	}
}

// password refuses an empty one, which is most often a variable that was not set,
// and one that bcrypt would refuse or cut short.
func (r *reader) password(name string) string {
	const bcryptLimit = 72
	password := r.text(name)
	if r.known(name) != nil && (password == "" || len(password) > bcryptLimit) {
		r.invalid(name, "%s must be from 1 to %d bytes long.", name, bcryptLimit)
	}
	return password
}

// Creates is false for a block that leaves nothing behind.
func (b *AuthBlock) Creates() bool {
	return b.Role != nil && !b.Role.Delete || b.User != nil && !b.User.Delete || b.Switch != nil && b.Switch.Enabled
}

// Name is that of the block's role or user, and empty for etcd_auth.
func (b *AuthBlock) Name() string {
	switch {
	case b.Role != nil:
		return b.Role.Name
	case b.User != nil:
		return b.User.Name
	}
	return ""
}

// AuthGroup is the roles, the users and the etcd_auth of one cluster.
type AuthGroup struct {
	// Server has no members if the files do not declare them.
	Server Server
	// Every block uses the connection of Blocks[0].
	Blocks       []*AuthBlock
	Auth         *AuthBlock
	roles, Users map[string]*AuthBlock
}

// groupAuth also hands root's login to the members. It goes by all the files, so
// that a run with a target gets in too.
func (c *Config) groupAuth() (diags hcl.Diagnostics) {
	for _, b := range c.AuthBlocks {
		g := c.AuthGroupOf(b.Connection)
		if g == nil {
			g = &AuthGroup{Server: c.ServerOf(b.Connection), roles: map[string]*AuthBlock{}, Users: map[string]*AuthBlock{}}
			c.AuthGroups = append(c.AuthGroups, g)
		}
		if other := g.add(b); other != nil {
			diags = append(diags, diagnostic(hcl.DiagError, b.Range, "Duplicate block",
				"%s and %s (%s) manage the same thing in one cluster.", b.Address, other.Address, other.Range))
		}
	}
	for _, g := range c.AuthGroups {
		diags = append(diags, g.check()...)
		for _, s := range g.Server.Services {
			g.addLogins(&s.Spec.Login)
		}
		if g.Server.Cluster != nil {
			for _, m := range g.Server.Cluster.Spec.Members {
				g.addLogins(&m.Spec.Login)
			}
		}
	}
	return diags
}

// AuthGroupOf returns the group of the cluster that a connection leads to, or nil.
func (c *Config) AuthGroupOf(via Connection) *AuthGroup {
	urls := strings.Split(via.URLs, ",")
	sharesURL := func(b *AuthBlock) bool {
		return slices.ContainsFunc(strings.Split(b.Connection.URLs, ","), func(u string) bool {
			return u != "" && slices.Contains(urls, u) && (b.Connection.Host == via.Host || !spec.IsLoopback(u))
		})
	}
	for _, g := range c.AuthGroups {
		if g.Server.ReachedBy(via) || slices.ContainsFunc(g.Blocks, sharesURL) {
			return g
		}
	}
	return nil
}

// add returns an earlier block for the same role, user or etcd_auth, if any.
func (g *AuthGroup) add(b *AuthBlock) (other *AuthBlock) {
	at := len(g.Blocks)
	switch {
	case b.Role != nil:
		other, g.roles[b.Role.Name] = g.roles[b.Role.Name], b
	case b.User != nil:
		other, g.Users[b.User.Name] = g.Users[b.User.Name], b
	default:
		other, g.Auth, at = g.Auth, b, 0
	}
	g.Blocks = slices.Insert(g.Blocks, at, b)
	return other
}

func (g *AuthGroup) check() (diags hcl.Diagnostics) {
	lead := g.Blocks[0]
	for _, b := range g.Blocks {
		if b.Connection.Anonymous() != lead.Connection.Anonymous() {
			diags = append(diags, diagnostic(hcl.DiagWarning, b.Range, "Another connection is used",
				"The users, roles and auth of one cluster are applied together, through the address and certificates of %s. "+
					"Give this block the same.", lead.Address))
		}
		if b.User == nil {
			continue
		}
		for _, name := range b.User.Roles {
			if role := g.roles[name]; role != nil && role.Role.Delete {
				diags = append(diags, diagnostic(hcl.DiagError, b.Range, "A user's role is deleted",
					"%s deletes a role that %s is to have. Take it out of roles.", role.Address, b.Address))
			}
		}
	}
	return diags
}

// Logins are the administrators' logins to try. There are several because a run may
// find either the old or the new password.
func (g *AuthGroup) Logins() (logins []etcd.Login) {
	add := func(username, password string) {
		if l := (etcd.Login{Username: username, Password: password}); password != "" && !slices.Contains(logins, l) {
			logins = append(logins, l)
		}
	}
	if g.Auth != nil {
		add(spec.Root, g.Auth.Switch.RootPassword)
	}
	for _, b := range g.Blocks {
		add(b.Connection.Username, b.Connection.Password)
		if declared := g.Users[b.Connection.Username]; declared != nil {
			add(declared.User.Name, declared.User.Password)
		}
	}
	if g.Auth != nil && len(logins) > 0 {
		// A certificate for root may work where no password does.
		logins = append(logins, etcd.Login{})
	}
	return logins
}

// addLogins puts the group's logins behind a member's own.
func (g *AuthGroup) addLogins(own *spec.Login) {
	switch logins := g.Logins(); {
	case g.Auth == nil || len(logins) == 0:
	case own.Username == "":
		own.Username, own.Password, own.Fallbacks = logins[0].Username, logins[0].Password, logins[1:]
	default:
		own.Fallbacks = logins
	}
}

// implied returns the addresses that a target on the block covers too.
func (g *AuthGroup) implied(b *AuthBlock) (addresses []string) {
	for _, other := range g.Blocks {
		if b.Switch != nil && b.Switch.Enabled || b.User != nil && other.Role != nil && slices.Contains(b.User.Roles, other.Role.Name) {
			addresses = append(addresses, other.Address)
		}
	}
	return addresses
}
