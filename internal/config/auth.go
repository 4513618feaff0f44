package config

import (
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/config/schema"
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
	if b.User.Name, b.User.Delete = r.nameAndAction(); b.User.Delete {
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
