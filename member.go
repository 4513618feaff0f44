package etcdform

import (
	"context"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/run"
)

// MemberOptions choose a member of an etcd_cluster.
type MemberOptions struct {
	// Name is the label of the member's block.
	Name string
	// Cluster is the cluster's name or address. It may be empty if there is only one.
	Cluster string
	// Targets leave out all other blocks. None means all.
	Targets []string
	// Preview returns what would be done, and writes nothing to any host.
	Preview bool
	// Confirmed and Review are as in [ApplyOptions]. A cluster with confirm = true needs one of them.
	Confirmed bool
	Review    *Review

	_ struct{}
}

// RestartMember restarts a member with its settings from the files, unless the quorum would be lost. Without a name it
// restarts all members, one at a time.
func (c *Config) RestartMember(ctx context.Context, o MemberOptions) (*Result, error) {
	return c.onMember(ctx, planner.RestartMember, o)
}

// ReplaceMember removes a member from the cluster, renames its data, and has it join again and copy the others' data.
func (c *Config) ReplaceMember(ctx context.Context, o MemberOptions) (*Result, error) {
	return c.onMember(ctx, planner.ReplaceMember, o)
}

// DrainMember transfers leadership away from a member and stops it, unless the quorum would be lost. The member
// stays stopped, through [Config.Apply] and reboots, until [Config.ResumeMember].
func (c *Config) DrainMember(ctx context.Context, o MemberOptions) (*Result, error) {
	return c.onMember(ctx, planner.DrainMember, o)
}

// ResumeMember starts a drained member, and waits until it serves.
func (c *Config) ResumeMember(ctx context.Context, o MemberOptions) (*Result, error) {
	return c.onMember(ctx, planner.ResumeMember, o)
}

func (c *Config) onMember(ctx context.Context, action planner.Action, o MemberOptions) (*Result, error) {
	op, options := run.Member(action, o.Name), c.clusterOptions(ClusterOptions{Cluster: o.Cluster, Targets: o.Targets})
	options.Consent = change.Consent(o.Confirmed || o.Preview)
	if o.Preview {
		op = op.Preview()
	}
	return c.execute(ctx, op, o.Review.bind(op, options))
}
