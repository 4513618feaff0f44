package resources

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
)

// authCallTimeout allows for hashing a password on a busy member.
const authCallTimeout = 10 * time.Second

// authSession is the use of the connection by one plan and its changes.
type authSession struct {
	*Auth
	link *connect.Link
}

type authCall func(context.Context, *etcd.Client) error

// session only glances at the server during the check before any change, since
// the run itself may be about to bring it up.
func (a *Auth) session(availability connect.Availability) *authSession {
	timeout, awaits := a.Timeout, false
	switch first := !a.checked.Swap(true); {
	case availability == connect.Stopped:
		timeout = 0
	case availability == connect.Failed:
		timeout = min(connect.QuorumTimeout, a.Timeout)
	case first:
		timeout = min(connect.QuickTimeout, a.Timeout)
	default:
		awaits = true
	}
	return &authSession{Auth: a, link: a.Connection.Link(timeout, awaits)}
}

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

// ask repeats a question until it is answered.
func (s *authSession) ask(ctx context.Context, doing string, call authCall) error {
	return s.explain(doing, change.Poll(ctx, s.Timeout, func() (bool, error) {
		err := s.attempt(ctx, call)
		return !etcd.Transient(err), err
	}))
}

// change sends each call once. They are not idempotent, so one that may or may not
// have been applied leads to a new observation.
func (s *authSession) change(kind change.Kind, subject, summary, diff string, calls ...authCall) change.Change {
	return change.Change{Kind: kind, Subject: subject, Summary: summary, Diff: diff, Do: func(ctx context.Context) error {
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
	advice := "auth is on: declare etcd_auth with the root_password, or log in as a user with the root role (username and password; on etcd_user, username and login_password)"
	switch {
	case s.Switch == nil:
	case s.Switch.RootPassword == "":
		advice = "it takes a login to turn auth off: keep root_password in etcd_auth beside enabled = false"
	default:
		advice = `if root_password is new, give etcd_auth username = "root" and the old one as password`
	}
	return fmt.Errorf("cannot %s at %s: %s; %s", doing, s.Connection.URLs(), etcd.Reason(err), advice)
}
