package config

import (
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/config/lang"
	"github.com/etcdform/etcdform/internal/spec"
)

// AuthBlock is an etcd_role, an etcd_user or an etcd_auth: one pointer is set.
type AuthBlock struct {
	*Block
	Connection Connection
	Timeout    time.Duration

	Role   *spec.Role
	User   *spec.User
	Switch *spec.AuthSwitch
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
func (r *reader) authBlock(password string) *AuthBlock {
	b := &AuthBlock{Block: r.resource(), Timeout: r.positiveDuration("timeout", ConnectTimeout)}
	b.Connection = r.connectionWith(b.Block, password)
	r.config.AuthBlocks = append(r.config.AuthBlocks, b)
	return b
}

// principal returns the name of a user or role, and whether it is to be deleted.
func (r *reader) principal() (name string, deleted bool) {
	switch r.block.Name {
	case "":
		r.errorf("", "Missing name", "The label is the name in etcd, and must not be empty.")
	case spec.Root:
		r.errorf("", "root is reserved", `The user root comes from etcd_auth and its root_password. The role root is built in: grant it with roles = ["root"].`)
	}
	return r.block.Name, r.choice("action", "create", "create", "delete") == "delete"
}

func decodeRole(r *reader) {
	b := r.authBlock("password")
	b.Role = &spec.Role{Address: b.Address}
	b.Role.Name, b.Role.Delete = r.principal()
	for _, nested := range r.block.Blocks {
		p := r.nested(nested).permission()
		if slices.ContainsFunc(b.Role.Permissions, p.SameKeys) {
			r.nested(nested).errorf("", "Duplicate permission", `etcd keeps one permission for the same keys. To allow both, give access = "readwrite".`)
		}
		b.Role.Permissions = append(b.Role.Permissions, p)
	}
}

func (r *reader) permission() spec.Permission {
	access := r.choice("access", "", "read", "write", "readwrite")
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
	b.User = &spec.User{Address: b.Address, Password: r.password("password"), Roles: slices.Compact(slices.Sorted(slices.Values(r.list("roles"))))}
	if slices.Contains(b.User.Roles, "") {
		r.invalid("roles", "A role's name must not be empty.")
	}
	if b.User.Name, b.User.Delete = r.principal(); b.User.Delete {
		b.User.Roles = nil
	}
}

func decodeAuth(r *reader) {
	b := r.authBlock("password")
	b.Switch = &spec.AuthSwitch{Address: b.Address, Enabled: r.boolean("enabled", true), RootPassword: r.password("root_password")}
	if b.Switch.Enabled && !r.has("root_password") {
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
