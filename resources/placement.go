package resources

import (
	"context"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
)

// A HostRoute leads to the members of one cluster, and also to their hosts.
type HostRoute interface {
	Route
	// Placements has every member that the files or the hosts know of, running or not.
	Placements(ctx context.Context) ([]Placement, error)
}

// A Placement is a member on its host.
type Placement struct {
	// Label names both in messages.
	Label string
	// Member is nil when the host could not be observed, and Unreachable says why.
	Member      *member.Member
	Unreachable error
	// Client is set for a member that runs.
	Client etcd.Endpoint
}

// Runs reports whether the member was seen to run.
func (p Placement) Runs() bool { return p.Member != nil && p.Member.State.Running }
