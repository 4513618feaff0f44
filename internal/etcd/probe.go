package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
)

// ProbeTimeout bounds one question to a member. One that lacks a quorum accepts
// the connection and never answers.
const ProbeTimeout = 3 * time.Second

// Serves returns nil when a linearizable read through this member succeeds. A
// denial counts, since etcd checks permissions only after it has confirmed the
// read with a quorum.
func (c *Client) Serves(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	if _, err := c.Header(ctx); !Denied(err) {
		return err
	}
	return nil
}

// Header returns that of a linearizable read, which has the cluster's ID and its revision.
func (c *Client) Header(ctx context.Context) (*pb.ResponseHeader, error) {
	read, err := c.Get(clientv3.WithRequireLeader(ctx), "health", clientv3.WithCountOnly())
	if err != nil {
		return nil, err
	}
	return read.Header, nil
}

// Alarms returns the kinds of alarm that a member's status lists as text. An alarm stops writes on every member,
// whichever it names: etcd's own checks raise CORRUPT for member 0, and an alarm outlives the member that it names.
func Alarms(status *clientv3.StatusResponse) (kinds []string) {
	for _, kind := range []pb.AlarmType{pb.AlarmType_NOSPACE, pb.AlarmType_CORRUPT} {
		if strings.Contains(strings.Join(status.Errors, " "), kind.String()) {
			kinds = append(kinds, kind.String())
		}
	}
	return kinds
}

// AuthEnabled works on every version. AuthStatus does not, and crashes the 3.4
// members of a mixed cluster.
func (c *Client) AuthEnabled(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	_, err := c.Authenticate(ctx, "etcdform-no-such-user", "")
	switch {
	case Is(err, rpctypes.ErrAuthNotEnabled):
		return false, nil
	case err == nil || Denied(err):
		return true, nil
	}
	return false, err
}

// leadersStart is the head start of a leader, which takes writes without forwarding.
const leadersStart = 50 * time.Millisecond

// Connect returns a client of the first endpoint that serves, trying all side by
// side until the timeout. It gives up early when every one rejects the handshake.
func Connect(ctx context.Context, endpoints []Endpoint, timeout time.Duration) (*Client, error) {
	if len(endpoints) == 0 {
		return nil, errors.New("no member can be reached")
	}
	race, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		client *Client
		err    error
	}
	outcomes := make(chan outcome)
	led := slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.Leads })
	for _, e := range endpoints {
		go func() {
			if led && !e.Leads && change.Sleep(race, leadersStart) != nil {
				return
			}
			c, err := await(race, e, timeout)
			if err != nil {
				err = &endpointError{e.URL, err}
			}
			select {
			case outcomes <- outcome{c, err}:
			case <-race.Done():
				if c != nil {
					c.Close()
				}
			}
		}()
	}
	var failures connectError
	for range endpoints {
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.client, nil
			}
			failures = append(failures, o.err)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, failures
}

func await(ctx context.Context, e Endpoint, timeout time.Duration) (*Client, error) {
	c, err := Open(e)
	if err != nil {
		return nil, err
	}
	err = change.Poll(ctx, timeout, func() (bool, error) {
		err := c.Serves(ctx)
		return err == nil || Rejected(err), err
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

type endpointError struct {
	url string
	err error
}

func (e *endpointError) Error() string { return fmt.Sprintf("%s: %s", e.url, Reason(e.err)) }
func (e *endpointError) Unwrap() error { return e.err }

type connectError []error

func (e connectError) Unwrap() []error { return e }

func (e connectError) Error() string {
	reasons := make([]string, len(e))
	for i, err := range e {
		reasons[i] = err.Error()
	}
	return "etcd does not serve at " + strings.Join(reasons, "; ")
}
