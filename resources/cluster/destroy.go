package cluster

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/resources"
)

// Destroy implements change.Resource. It makes no membership call, so what it
// leaves is the whole cluster, stopped.
func (c *Cluster) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	c.outlook.Store(int32(resources.Gone))
	o, err := c.findNodes(ctx)
	if err != nil {
		plan.Fail(c.Address, err)
		return plan
	}
	// Declared members go whichever cluster's data they hold; others only with this one's.
	if o.settleToken() != nil {
		o.nodes = slices.DeleteFunc(o.nodes, func(n *node) bool { return n.wanted == nil })
	}
	nodes := o.where(isSeen)
	for _, n := range nodes {
		n.site.Leave(n.name)
	}
	removals := make([]resources.Removal, len(nodes))
	if err := all(nodes, func(n *node) (err error) {
		removals[slices.Index(nodes, n)], err = n.site.PlanRemoval(ctx, n.Member, true, deleteData)
		return err
	}); err != nil {
		plan.Fail(c.Address, err)
		return plan
	}
	// One at a time: a leader that stops waits many seconds to hand over to a peer
	// that is stopping too.
	for i, n := range nodes {
		plan.Add(c.Address, "", n.own(removals[i].Stop)...)
	}
	for i, n := range nodes {
		plan.Add(c.Address, n.site.Name(), n.own(removals[i].Afterwards)...)
	}
	switch {
	case len(plan.Changes) == 0:
	case deleteData:
		plan.Notef(c.Address, change.Remark, "every key, user and role goes with the data, and so do any generated CAs")
	default:
		plan.Notef(c.Address, change.Remark, "the data and the CAs are kept, so apply brings the same cluster back")
	}
	if err := o.unseen(false); err != nil {
		plan.Fail(c.Address, err)
	}
	return plan
}

// own names the node in the summaries of its changes.
func (n *node) own(changes []change.Change) []change.Change {
	for i, c := range changes {
		if c.Summary != "" {
			changes[i].Summary = n.label() + ": " + c.Summary
		}
	}
	return changes
}
