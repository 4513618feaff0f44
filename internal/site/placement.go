package site

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
)

// A Cluster leads to the members of one cluster, and to their hosts.
type Cluster interface {
	// Placements has every member that the files or the hosts know of, running or not.
	Placements(ctx context.Context) ([]Placement, error)
}

// An Identity is what the hosts show of which cluster they have.
type Identity struct {
	// ID is etcd's, in hexadecimal, or empty if no host tells it.
	ID string
	// Empty is true if every member's host answers, and none has data.
	Empty bool
	// Strangers are the labels of the members of other clusters of the same name.
	Strangers []string
}

// A Placement is a member on its host.
type Placement struct {
	Name string
	Site *Site
	// Member is nil when the host could not be observed, and Unreachable says why.
	Member      *member.Instance
	Unreachable error
	// Client is set for a member that runs.
	Client etcd.Endpoint
}

// Label names the member and its host in messages.
func (p Placement) Label() string { return p.Name + " on " + p.Site.Name() }

// Runs reports whether the member was seen to run.
func (p Placement) Runs() bool { return p.Member != nil && p.Member.State.Running }

// Endpoints returns those of the members that run.
func Endpoints(placements []Placement) (endpoints []etcd.Endpoint) {
	for _, p := range placements {
		if p.Runs() {
			endpoints = append(endpoints, p.Client)
		}
	}
	return endpoints
}

// CheckNoQuorum refuses to rebuild a cluster that serves, which would lose the writes since the copy.
func CheckNoQuorum(ctx context.Context, placements []Placement) error {
	c, err := etcd.Connect(ctx, Endpoints(placements), 0)
	if err != nil {
		return context.Cause(ctx)
	}
	c.Close()
	return change.Refuse("the cluster has a quorum, so it needs no rebuild from one member. To replace members that are lost, run `" + hint.Apply + "`")
}

// ForEach calls f for all members at once, and joins the errors under the members' labels.
func ForEach[M interface{ Label() string }](members []M, f func(M) error) error {
	_, err := Map(members, func(m M) (struct{}, error) { return struct{}{}, f(m) })
	return err
}

// Map is ForEach with a result for each member.
func Map[M interface{ Label() string }, R any](members []M, f func(M) (R, error)) ([]R, error) {
	results, errs := make([]R, len(members)), make([]error, len(members))
	parallel.Each(members, func(i int, m M) {
		if results[i], errs[i] = f(m); errs[i] != nil {
			errs[i] = fmt.Errorf("member %s: %w", m.Label(), errs[i])
		}
	})
	// The engine goes by the class of the first error.
	severity := func(err error) int {
		return slices.Index([]change.Class{change.Held, change.Refused}, change.ClassOf(err))
	}
	slices.SortStableFunc(errs, func(a, b error) int { return severity(b) - severity(a) })
	return results, errors.Join(errs...)
}
