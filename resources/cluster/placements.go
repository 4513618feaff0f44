package cluster

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/resources"
)

// Placements implements resources.HostRoute. It observes the hosts afresh.
func (c *Cluster) Placements(ctx context.Context) ([]resources.Placement, error) {
	o, err := c.findNodes(ctx)
	if err != nil {
		return nil, err
	}
	// Some members then hold the old data, and some the snapshot's.
	if marked := o.where(func(n *node) bool { return n.identity.Restoring != 0 }); len(marked) > 0 {
		return nil, change.Refuse("member %s is in the middle of a restore: finish that first, with `etcdform snapshot restore`", marked[0].label())
	}
	if err := o.settleToken(); err != nil {
		return nil, err
	}
	// A CA that is lost or changed must not keep anyone from saving the data. The members' own certificates serve then.
	_ = o.settleAuthorities()
	placements := make([]resources.Placement, len(o.nodes))
	return placements, all(o.nodes, func(n *node) error {
		p := &placements[slices.Index(o.nodes, n)]
		*p = resources.Placement{Label: n.label(), Member: n.Member, Unreachable: n.err}
		if !p.Runs() {
			return nil
		}
		access, err := o.accessTo(ctx, n, n.Actual)
		p.Client = access.Client
		return err
	})
}
