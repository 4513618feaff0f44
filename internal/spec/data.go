package spec

import (
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The actions of a key.
const (
	KeySet    = "set"
	KeyDelete = "delete"
	KeyWatch  = "watch"
)

// Root names both the user and the role that etcd requires for auth.
const Root = "root"

// Permission is access to a range of keys, in etcd's terms.
type Permission struct {
	// End is empty for a single key.
	Key, End string
	// Access is read, write or readwrite.
	Access string
}

// lowestKey is also, as the end of a range, beyond every key.
const lowestKey = "\x00"

// PrefixPermission covers the keys that start with prefix: all, if it is empty.
func PrefixPermission(prefix, access string) Permission {
	if prefix == "" {
		return Permission{lowestKey, lowestKey, access}
	}
	return Permission{prefix, clientv3.GetPrefixRangeEnd(prefix), access}
}

// SameKeys reports whether two permissions are about one range.
func (p Permission) SameKeys(other Permission) bool { return p.Key == other.Key && p.End == other.End }

func (p Permission) String() string {
	switch {
	case p.End == "":
		return fmt.Sprintf("%s on key %q", p.Access, p.Key)
	case p.SameKeys(PrefixPermission("", "")):
		return p.Access + " on every key"
	case p.SameKeys(PrefixPermission(p.Key, "")):
		return fmt.Sprintf("%s on prefix %q", p.Access, p.Key)
	}
	return fmt.Sprintf("%s on keys from %q to %q", p.Access, p.Key, p.End)
}

// Key is one etcd_key block.
type Key struct {
	Address, Key string
	// Action is set, delete or watch.
	Action string
	Value  []byte
	// HasValue tells a watch for the empty value from a watch for any change.
	HasValue, Sensitive bool
	// WasSensitive hides the value that the server has, but not the new one.
	WasSensitive bool
	TTL, Timeout time.Duration
}

// Role is one etcd_role block.
type Role struct {
	Address, Name string
	Permissions   []Permission
	Delete        bool
}

// User is one etcd_user block.
type User struct {
	Address, Name string
	// Password is empty for a user who logs in by certificate alone.
	Password string
	Roles    []string
	Delete   bool
}

// AuthSwitch is an etcd_auth block.
type AuthSwitch struct {
	Address      string
	Enabled      bool
	RootPassword string
}
