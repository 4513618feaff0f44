package resources

import (
	"cmp"
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// User gives spec.User its behaviour.
type User spec.User

type userState struct {
	roles []string
	login loginState
}

// loginState is how a user's password compares with the declared one.
type loginState int

const (
	// loginUnchecked is all that can be said while auth is off.
	loginUnchecked loginState = iota
	loginRight
	loginWrong
	// loginOtherKind has a password and should have none, or the reverse.
	loginOtherKind
)

func (u User) read(ctx context.Context, s *authSession, authOn bool) (current userState, err error) {
	err = s.retry(ctx, "read user "+u.Name, func(ctx context.Context, c *etcd.Client) error {
		user, err := c.UserGet(ctx, u.Name)
		if err != nil {
			return err
		}
		current.roles = user.Roles
		if authOn && !u.Delete {
			current.login, err = u.checkLogin(ctx, c)
		}
		return err
	})
	return current, err
}

// checkLogin tries some password even for a user who should have none: only the
// error tells whether that is so.
func (u User) checkLogin(ctx context.Context, c *etcd.Client) (loginState, error) {
	_, err := c.Authenticate(ctx, u.Name, cmp.Or(u.Password, "none"))
	hasNone := etcd.Passwordless(err)
	switch {
	case err != nil && !hasNone && !etcd.Is(err, rpctypes.ErrAuthFailed):
		return loginUnchecked, err
	case hasNone != (u.Password == ""):
		return loginOtherKind, nil
	case err == nil || hasNone:
		return loginRight, nil
	}
	return loginWrong, nil
}

func (u User) checkRoles(declared []Role, found authState) error {
	for _, name := range u.Roles {
		_, exists := found.roles[name]
		if !exists && name != spec.Root && !found.unobserved && !slices.ContainsFunc(declared, func(r Role) bool { return r.Name == name }) {
			return change.Refuse("role %q of user %s is not declared and does not exist: "+
				"add an etcd_role block for it, or take it out of roles", name, u.Name)
		}
	}
	return nil
}

func (u User) noteUnchecked(plan *change.Plan, found authState, enables bool) {
	switch _, exists := found.users[u.Name]; {
	case !exists || u.Delete || found.enabled:
	case enables:
		plan.Notef(u.Address, change.Remark, "its password is checked, and set if it differs, once auth is on")
	default:
		plan.Notef(u.Address, change.Warning, "etcd cannot check passwords while auth is off: "+
			"if that of user %s was changed, added or removed, this takes effect in the first apply with auth on", u.Name)
	}
}

func (u User) changes(s *authSession, found authState) (changes []change.Change) {
	current, exists := found.users[u.Name]
	// Deleting a role, which comes first, takes it from its users.
	extra := slices.DeleteFunc(without(current.roles, u.Roles), func(name string) bool {
		return slices.ContainsFunc(s.Roles, func(r Role) bool { return r.Name == name && r.Delete })
	})
	missing := without(u.Roles, current.roles)
	roles := rights("role ", extra, missing)
	switch {
	case u.Delete && exists:
		return []change.Change{s.change(change.DeleteUser, u.Name, "delete user "+u.Name, nil, u.remove)}
	case u.Delete:
		return nil
	case !exists:
		return []change.Change{s.change(change.SetUser, u.Name, "create user "+u.Name, rights("role ", nil, u.Roles), u.create()...)}
	case current.login == loginOtherKind && u.Password == "":
		return []change.Change{u.replace(s, "make user "+u.Name+" again, without a password", roles)}
	case current.login == loginOtherKind:
		return []change.Change{u.replace(s, "make user "+u.Name+" again, with a password", roles)}
	case current.login == loginWrong:
		changes = append(changes, s.change(change.SetPassword, u.Name, "set the password of user "+u.Name, nil, u.setPassword(s)))
	}
	if calls := slices.Concat(u.grant(missing), u.revoke(extra)); len(calls) > 0 {
		changes = append(changes, s.change(change.SetUser, u.Name, "change the roles of user "+u.Name, roles, calls...))
	}
	return changes
}

// replace is the only way to change whether a user has a password.
func (u User) replace(s *authSession, summary string, roles []string) change.Change {
	return s.change(change.ReplaceUser, u.Name, summary, roles, append([]authCall{u.remove}, u.create()...)...)
}

func (u User) create() []authCall {
	return append([]authCall{func(ctx context.Context, c *etcd.Client) error {
		_, err := c.UserAddWithOptions(ctx, u.Name, u.Password, &clientv3.UserAddOptions{NoPassword: u.Password == ""})
		return err
	}}, u.grant(u.Roles)...)
}

func (u User) remove(ctx context.Context, c *etcd.Client) error {
	_, err := c.UserDelete(ctx, u.Name)
	return err
}

// setPassword reconnects, since the client's own token may have ended with it.
func (u User) setPassword(s *authSession) authCall {
	return func(ctx context.Context, c *etcd.Client) error {
		defer s.link.Discard(c)
		_, err := c.UserChangePassword(ctx, u.Name, u.Password)
		return err
	}
}

func (u User) grant(roles []string) (calls []authCall) {
	for _, role := range roles {
		calls = append(calls, func(ctx context.Context, c *etcd.Client) error {
			_, err := c.UserGrantRole(ctx, u.Name, role)
			return err
		})
	}
	return calls
}

func (u User) revoke(roles []string) (calls []authCall) {
	for _, role := range roles {
		calls = append(calls, func(ctx context.Context, c *etcd.Client) error {
			_, err := c.UserRevokeRole(ctx, u.Name, role)
			return err
		})
	}
	return calls
}
