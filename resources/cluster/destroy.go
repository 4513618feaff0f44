package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/site"
)

// Destroy implements change.Resource. It makes no membership call, so what it
// leaves is the whole cluster, stopped.
func (c *Cluster) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	c.availability.Store(int32(connect.Stopped))
	o, err := c.findInstances(ctx)
	if err := cmp.Or(err, o.conflict); err != nil {
		plan.Fail(c.Address, err)
		return plan
	}
	// Declared members go whichever cluster's data they hold; others only with this one's.
	if o.chooseToken() != nil {
		o.instances = slices.DeleteFunc(o.instances, func(n *instance) bool { return n.declared == nil })
	}
	instances := o.where(isReachable)
	for _, n := range instances {
		n.site.Leave(n.name)
	}
	removals := make([]site.Removal, len(instances))
	if err := site.ForEach(instances, func(n *instance) (err error) {
		removals[slices.Index(instances, n)], err = n.site.PlanRemoval(ctx, n.member, true, deleteData)
		return err
	}); err != nil {
		plan.Fail(c.Address, err)
		return plan
	}
	// One at a time: a leader that stops waits many seconds to hand over to a peer
	// that is stopping too.
	for i, n := range instances {
		plan.Add(c.Address, "", change.Label(n.Label(), removals[i].Stop)...)
	}
	for i, n := range instances {
		plan.Add(c.Address, n.site.Name(), change.Label(n.Label(), removals[i].Afterwards)...)
	}
	switch {
	case len(plan.Changes) == 0:
	case deleteData:
		plan.Notef(c.Address, change.Remark, "every key, user and role goes with the data, and so do any generated CAs")
	default:
		plan.Notef(c.Address, change.Remark, "the data and the CAs are kept, so apply brings the same cluster back")
	}
	if err := o.unreachable(false); err != nil {
		plan.Fail(c.Address, err)
	}
	return plan
}
