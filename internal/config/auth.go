package config

import (
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/resources"
)

// authBlock is an etcd_role, an etcd_user or an etcd_auth: one pointer is set.
type authBlock struct {
	*resource
	connection connection
	timeout    time.Duration

	role *resources.Role
	user *resources.User
	auth *resources.AuthSwitch
}

func roleKind() blockKind {
	kind := resourceKind("etcd_role", decodeRole, []string{"action"}, connectionAttributes)
	permission := blockType("permission", []string{"key", "prefix", "access"})
	permission.Labelled = false
	kind.Blocks = []lang.BlockType{permission}
	return kind
}

func userKind() blockKind {
	return resourceKind("etcd_user", decodeUser, []string{"action", "roles", "login_password"}, connectionAttributes)
}

func authKind() blockKind {
	return resourceKind("etcd_auth", decodeAuth, []string{"enabled", "root_password"}, connectionAttributes)
}

// authBlock takes the password that goes with username from the given attribute.
func (r *reader) authBlock(password string) *authBlock {
	b := &authBlock{resource: r.resource(), timeout: r.positiveDuration("timeout", connectTimeout)}
	b.connection = r.connectionWith(b.resource, password)
	r.config.authBlocks = append(r.config.authBlocks, b)
	return b
}

// principal returns the name of a user or role, and whether it is to be deleted.
func (r *reader) principal() (name string, deleted bool) {
	switch r.block.Name {
	case "":
		r.errorf("", "Missing name", "The label is the name in etcd, and must not be empty.")
	case resources.Root:
		r.errorf("", "root is reserved", `The user root comes from etcd_auth and its root_password. The role root is built in: grant it with roles = ["root"].`)
	}
	return r.block.Name, r.choice("action", "create", "create", "delete") == "delete"
}

func decodeRole(r *reader) {
	b := r.authBlock("password")
	b.role = &resources.Role{Address: b.Address}
	b.role.Name, b.role.Delete = r.principal()
	for _, nested := range r.block.Blocks {
		p := r.nested(nested).permission()
		if slices.ContainsFunc(b.role.Permissions, p.SameKeys) {
			r.nested(nested).errorf("", "Duplicate permission", `etcd keeps one permission for the same keys. To allow both, give access = "readwrite".`)
		}
		b.role.Permissions = append(b.role.Permissions, p)
	}
}

func (r *reader) permission() resources.Permission {
	access := r.choice("access", "", "read", "write", "readwrite")
	if !r.has("access") {
		r.errorf("", "Missing access", "Give access: read, write or readwrite.")
	}
	r.exclusive("key", "prefix")
	if prefix, ok := r.bytes("prefix"); ok {
		return resources.PrefixPermission(string(prefix), access)
	}
	key, _ := r.bytes("key")
	if len(key) == 0 {
		r.errorf("key", "Missing key", `Give a key or a prefix; prefix = "" covers every key.`)
	}
	return resources.Permission{Key: string(key), Access: access}
}

func decodeUser(r *reader) {
	b := r.authBlock("login_password")
	b.user = &resources.User{Address: b.Address, Password: r.password("password"), Roles: slices.Compact(slices.Sorted(slices.Values(r.list("roles"))))}
	if slices.Contains(b.user.Roles, "") {
		r.invalid("roles", "A role's name must not be empty.")
	}
	if b.user.Name, b.user.Delete = r.principal(); b.user.Delete {
		b.user.Roles = nil
	}
}

func decodeAuth(r *reader) {
	b := r.authBlock("password")
	b.auth = &resources.AuthSwitch{Address: b.Address, Enabled: r.boolean("enabled", true), RootPassword: r.password("root_password")}
	if b.auth.Enabled && !r.has("root_password") {
		r.errorf("", "Missing root_password", "etcd turns auth on only when it has a user root.")
	}
}

// password refuses an empty one, which is more often a variable that was not set
// than a wish, and one that bcrypt would refuse or cut short.
func (r *reader) password(name string) string {
	const bcryptLimit = 72
	password := r.text(name, "")
	if r.has(name) && (password == "" || len(password) > bcryptLimit) {
		r.invalid(name, "%s must be from 1 to %d bytes long.", name, bcryptLimit)
	}
	return password
}

// wanted is false for a block that leaves nothing behind.
func (b *authBlock) wanted() bool {
	return b.role != nil && !b.role.Delete || b.user != nil && !b.user.Delete || b.auth != nil && b.auth.Enabled
}
