package resources

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// authState is what a cluster has of the things that the blocks name.
type authState struct {
	// unobserved stands for a server that could not be asked yet.
	unobserved, enabled bool
	// roles has every role, but permissions only for the declared ones.
	roles map[string][]spec.Permission
	users map[string]userState
}

func (s *authSession) read(ctx context.Context) (authState, error) {
	found := authState{roles: map[string][]spec.Permission{}, users: map[string]userState{}}
	var users []string
	err := s.ask(ctx, "list users and roles", func(ctx context.Context, c *etcd.Client) (err error) {
		if found.enabled, err = c.AuthEnabled(ctx); err != nil {
			return err
		}
		roles, err := c.RoleList(ctx)
		if err != nil {
			return err
		}
		for _, name := range roles.Roles {
			found.roles[name] = nil
		}
		listed, err := c.UserList(ctx)
		if err == nil {
			users = listed.Users
		}
		return err
	})
	if err != nil {
		return found, err
	}
	for _, r := range s.Roles {
		if _, exists := found.roles[r.Name]; exists {
			if found.roles[r.Name], err = r.read(ctx, s); err != nil {
				return found, err
			}
		}
	}
	declared := slices.Clone(s.Users)
	if s.Switch != nil && s.Switch.Enabled {
		declared = append(declared, s.Switch.root())
	}
	for _, u := range declared {
		if slices.Contains(users, u.Name) {
			if found.users[u.Name], err = u.read(ctx, s, found.enabled); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}
