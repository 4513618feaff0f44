package resources

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// authCallTimeout allows for hashing a password on a busy member.
const authCallTimeout = 10 * time.Second

// authSession is the use of the connection by one plan and its changes.
type authSession struct {
	*Auth
	link *connect.Link
}

type authCall func(context.Context, *etcd.Client) error

func (s *authSession) attempt(ctx context.Context, call authCall) error {
	client, err := s.link.Client(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, authCallTimeout)
	defer cancel()
	if err = call(ctx, client); etcd.Transient(err) {
		s.link.Discard(client)
	}
	return err
}

// retry repeats a read until it is answered.
func (s *authSession) retry(ctx context.Context, doing string, call authCall) error {
	return s.explain(doing, change.Poll(ctx, s.Timeout, func() (bool, error) {
		err := s.attempt(ctx, call)
		return !etcd.Transient(err), err
	}))
}

// change sends each call once. They are not idempotent, so one that may or may not
// have been applied leads to a new observation.
func (s *authSession) change(kind change.Kind, subject, summary string, rights []string, calls ...authCall) change.Change {
	var diff strings.Builder
	for _, right := range rights {
		diff.WriteString(right + "\n")
	}
	return change.Change{Kind: kind, Subject: subject, Summary: summary, Diff: diff.String(), Rights: rights, Do: func(ctx context.Context) error {
		s.begun.Store(true)
		for _, call := range calls {
			switch err := s.attempt(ctx, call); {
			case err == nil:
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case etcd.Transient(err), etcd.Is(err, rpctypes.ErrUserAlreadyExist, rpctypes.ErrUserNotFound,
				rpctypes.ErrRoleAlreadyExist, rpctypes.ErrRoleNotFound, rpctypes.ErrRoleNotGranted, rpctypes.ErrPermissionNotGranted):
				return change.Errorf(change.Outdated, "%w", s.explain(summary, err))
			default:
				return s.explain(summary, err)
			}
		}
		return nil
	}}
}

func (s *authSession) explain(doing string, err error) error {
	if !etcd.Denied(err) {
		return s.Connection.Explain(doing, err)
	}
	advice := "auth is on: declare etcd_auth with the root_password, or log in as a user with the root role (username and password; " +
		"on etcd_user, username and login_password)"
	switch {
	case s.Switch == nil:
	case s.Switch.RootPassword == "":
		advice = "it takes a login to turn auth off: keep root_password in etcd_auth beside enabled = false"
	default:
		advice = `if root_password is new, give etcd_auth username = "root" and the old one as password`
	}
	return fmt.Errorf("cannot %s at %s: %s; %s", doing, s.Connection.URLs(), etcd.Reason(err), advice)
}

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
	err := s.retry(ctx, "list users and roles", func(ctx context.Context, c *etcd.Client) (err error) {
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
