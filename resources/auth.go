package resources

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/spec"
)

// AuthSwitch gives spec.AuthSwitch its behaviour.
type AuthSwitch spec.AuthSwitch

// Auth is the roles, the users and the etcd_auth block of one cluster. They are
// planned together because their order decides who is locked out.
type Auth struct {
	Connection *connect.Connection
	Timeout    time.Duration
	Roles      []Role
	Users      []User
	// Switch is nil where the files leave auth as it is.
	Switch *AuthSwitch
	// WholeCluster says that a destroy removes every member, and these with them.
	WholeCluster bool

	// checked is set by the first observation, and begun by the first change.
	checked, begun atomic.Bool
	// pendingLogins holds the names of the users whose login or rights the check
	// found to be in need of a change.
	pendingLogins sync.Map
}

func (a *Auth) Plan(ctx context.Context) change.Plan {
	availability := a.Connection.Availability()
	switch {
	case availability == connect.Starting && !a.begun.Load():
		a.checked.Store(true)
		return a.planUnobserved()
	case availability == connect.Stopped && !a.createsAnything():
		return change.Plan{}
	}
	return a.observe(ctx, availability, a.compare)
}

// Destroy turns auth off and deletes the users and roles, and only with deleteData.
func (a *Auth) Destroy(ctx context.Context, deleteData bool) change.Plan {
	if !deleteData || a.WholeCluster || a.Connection.Abandoned(ctx) {
		return change.Plan{}
	}
	return a.observe(ctx, a.Connection.Availability(), func(s *authSession, found authState) (plan change.Plan) {
		if a.Switch != nil && found.enabled {
			plan.Add(a.Switch.Address, "", s.disable())
		}
		for _, r := range a.Roles {
			r.Delete = true
			plan.Add(r.Address, "", r.changes(s, found)...)
			plan.Notef(r.Address, change.Remark, "users who have a deleted role lose its permissions")
		}
		users := slices.Clone(a.Users)
		if a.Switch != nil && a.Switch.Enabled {
			users = append(users, a.Switch.root())
		}
		for _, u := range users {
			u.Delete = true
			plan.Add(u.Address, "", u.changes(s, found)...)
		}
		return plan
	})
}

// LoginPending reports whether a user cannot be expected to get in until the planned
// changes are made.
func (a *Auth) LoginPending(username string) bool {
	_, pending := a.pendingLogins.Load(username)
	return pending && !a.begun.Load()
}

func (a *Auth) createsAnything() bool {
	return a.Switch != nil && a.Switch.Enabled ||
		slices.ContainsFunc(a.Roles, func(r Role) bool { return !r.Delete }) ||
		slices.ContainsFunc(a.Users, func(u User) bool { return !u.Delete })
}

// planUnobserved plans for a server that does not serve yet as for an empty one.
func (a *Auth) planUnobserved() change.Plan {
	plan := a.compare(&authSession{Auth: a}, authState{unobserved: true})
	for i := range plan.Changes {
		plan.Changes[i].Do = func(context.Context) error {
			a.begun.Store(true)
			return change.Errorf(change.Outdated, "the server has not been observed yet")
		}
	}
	return plan
}

// observe fails every block, by naming none, when the server cannot be read.
func (a *Auth) observe(ctx context.Context, availability connect.Availability, compare func(*authSession, authState) change.Plan) (plan change.Plan) {
	s := &authSession{Auth: a, link: a.Connection.LinkFor(availability, !a.checked.Swap(true), a.Timeout)}
	found, err := s.read(ctx)
	if down, ok := errors.AsType[*connect.UnreachableError](err); ok && availability == connect.Failed {
		err = change.Errorf(change.Skipped, "its server is not ready: %s", down.Reason)
	}
	if err != nil {
		return plan.Fail("", err)
	}
	plan = compare(s, found)
	if len(plan.Changes) == 0 {
		return plan
	}
	if err := s.checkOneMinor(ctx); err != nil {
		for _, c := range slices.CompactFunc(plan.Changes, func(a, b change.Change) bool { return a.Address == b.Address }) {
			plan.Fail(c.Address, err)
		}
		plan.Changes = nil
	}
	return plan
}

func (a *Auth) compare(s *authSession, found authState) (plan change.Plan) {
	enables := a.Switch != nil && a.Switch.Enabled && !found.enabled
	if a.Switch != nil && !a.Switch.Enabled && found.enabled {
		plan.Add(a.Switch.Address, "", s.disable())
	}
	changedRoles := map[string]bool{}
	for _, r := range a.Roles {
		changes := r.changes(s, found)
		changedRoles[r.Name] = len(changes) > 0
		plan.Add(r.Address, "", changes...)
	}
	for _, u := range a.Users {
		if err := u.checkRoles(a.Roles, found); err != nil {
			plan.Fail(u.Address, err)
			continue
		}
		changes := u.changes(s, found)
		plan.Add(u.Address, "", changes...)
		u.noteUnchecked(&plan, found, enables)
		if found.enabled && (len(changes) > 0 || slices.ContainsFunc(u.Roles, func(role string) bool { return changedRoles[role] })) {
			a.pendingLogins.Store(u.Name, true)
		}
	}
	if a.Switch != nil && a.Switch.Enabled {
		a.planOn(&plan, s, found)
	}
	return plan
}

func (a *Auth) planOn(plan *change.Plan, s *authSession, found authState) {
	root := a.Switch.root()
	current, exists := found.users[spec.Root]
	// Other roles add nothing to root's rights, so they are left alone.
	root.Roles = append(root.Roles, without(current.roles, root.Roles)...)
	switch {
	case found.enabled && current.login == loginOtherKind:
		plan.Fail(root.Address, errors.New("user root was made without a password, and etcd cannot give it one while auth is on: "+
			"apply once with enabled = false, then with enabled = true"))
	case found.enabled:
		changes := root.changes(s, found)
		plan.Add(root.Address, "", changes...)
		if len(changes) > 0 {
			a.pendingLogins.Store(spec.Root, true)
		}
	case len(plan.Problems) > 0:
		plan.Fail(root.Address, change.Errorf(change.Skipped, "auth stays off while %s is not in order", plan.Problems[0].Address))
	case exists:
		// Root's password cannot wait to be checked: a wrong one would lock us out.
		plan.Add(root.Address, "", root.replace(s, "set the password of user root", nil), s.enable())
	default:
		plan.Add(root.Address, "", append(root.changes(s, found), s.enable())...)
	}
}

func (w *AuthSwitch) root() User {
	return User{Address: w.Address, Name: spec.Root, Password: w.RootPassword, Roles: []string{spec.Root}}
}

// enable counts as a disruption, so that it never follows a failure, and so that
// the passwords are checked as soon as they can be.
func (s *authSession) enable() change.Change {
	c := s.change(change.EnableAuth, "auth", "turn auth on", nil, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.AuthEnable(ctx)
		return err
	})
	c.Disrupts = true
	return c
}

func (s *authSession) disable() change.Change {
	return s.change(change.DisableAuth, "auth", "turn auth off", nil, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.AuthDisable(ctx)
		return err
	})
}

// without returns the items that are not among others.
func without[T comparable](items, others []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(others, item) })
}
