package resources

import (
	"context"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// Role gives spec.Role its behaviour.
type Role spec.Role

func (r Role) read(ctx context.Context, s *authSession) (current []spec.Permission, err error) {
	err = s.retry(ctx, "read role "+r.Name, func(ctx context.Context, c *etcd.Client) error {
		role, err := c.RoleGet(ctx, r.Name)
		if err != nil {
			return err
		}
		for _, p := range role.Perm {
			current = append(current, spec.Permission{Key: string(p.Key), End: string(p.RangeEnd), Access: strings.ToLower(p.PermType.String())})
		}
		return nil
	})
	return current, err
}

func (r Role) changes(s *authSession, found authState) []change.Change {
	current, exists := found.roles[r.Name]
	switch {
	case r.Delete && exists:
		return []change.Change{s.change(change.DeleteRole, r.Name, "delete role "+r.Name, nil, func(ctx context.Context, c *etcd.Client) error {
			_, err := c.RoleDelete(ctx, r.Name)
			return err
		})}
	case r.Delete:
		return nil
	}
	extra, missing := without(current, r.Permissions), without(r.Permissions, current)
	summary, calls := "change the permissions of role "+r.Name, r.adjust(current, extra)
	if !exists {
		summary, calls = "create role "+r.Name, slices.Insert(calls, 0, func(ctx context.Context, c *etcd.Client) error {
			_, err := c.RoleAdd(ctx, r.Name)
			return err
		})
	}
	if len(calls) == 0 {
		return nil
	}
	return []change.Change{s.change(change.SetRole, r.Name, summary, rights("", extra, missing), calls...)}
}

// adjust changes the access to a range in place, so that clients keep what both
// allow. etcd can do that only where no other permission starts at the same key;
// otherwise it may add a second entry, and a revocation takes away both.
func (r Role) adjust(current, extra []spec.Permission) (calls []authCall) {
	var revoked []spec.Permission
	for _, p := range extra {
		sharesKey := slices.ContainsFunc(slices.Concat(current, r.Permissions), func(o spec.Permission) bool {
			return o.Key == p.Key && o.End != p.End
		})
		twice := slices.ContainsFunc(current, func(o spec.Permission) bool { return o.SameKeys(p) && o != p })
		inPlace := slices.ContainsFunc(r.Permissions, p.SameKeys) && !sharesKey && !twice
		if inPlace || slices.ContainsFunc(revoked, p.SameKeys) {
			continue
		}
		revoked = append(revoked, p)
		calls = append(calls, func(ctx context.Context, c *etcd.Client) error {
			_, err := c.RoleRevokePermission(ctx, r.Name, p.Key, p.End)
			return err
		})
	}
	for _, p := range r.Permissions {
		if slices.Contains(current, p) && !slices.ContainsFunc(revoked, p.SameKeys) {
			continue
		}
		calls = append(calls, func(ctx context.Context, c *etcd.Client) error {
			access, err := clientv3.StrToPermissionType(p.Access)
			if err == nil {
				_, err = c.RoleGrantPermission(ctx, r.Name, p.Key, p.End, access)
			}
			return err
		})
	}
	return calls
}

// rights returns change.Change.Rights. noun stands before each item.
func rights[T any](noun string, revoked, granted []T) (lines []string) {
	for _, item := range revoked {
		lines = append(lines, fmt.Sprint(change.Revoked+noun, item))
	}
	for _, item := range granted {
		lines = append(lines, fmt.Sprint(change.Granted+noun, item))
	}
	return lines
}
