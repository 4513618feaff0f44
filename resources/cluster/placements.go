package cluster

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

func (n *instance) placement() site.Placement {
	return site.Placement{Name: n.name, Site: n.site, Member: n.member, Unreachable: n.err}
}

// Latest returns the members and the client CA as the run last observed them.
func (c *Cluster) Latest(ctx context.Context) ([]site.Placement, *pki.Authority, error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, nil, err
	}
	return parallel.Map(o.instances, (*instance).placement), o.authorities[spec.ClientSide], nil
}

// Placements implements site.Cluster. It observes the hosts afresh.
func (c *Cluster) Placements(ctx context.Context) ([]site.Placement, error) {
	o, err := c.findInstances(ctx)
	if err != nil {
		return nil, err
	}
	// Some members then hold the old data, and some the snapshot's.
	if marked := o.where(func(n *instance) bool { return n.identity.Restoring != 0 }); len(marked) > 0 {
		return nil, change.Refuse("member %s is in the middle of a restore: finish that first, with `etcdform snapshot restore`", marked[0].Label())
	}
	if err := o.chooseToken(); err != nil {
		return nil, err
	}
	// A CA that is lost or changed must not keep anyone from saving the data. The members' own certificates serve then.
	_ = o.settleAuthorities()
	placements := make([]site.Placement, len(o.instances))
	return placements, site.ForEach(o.instances, func(n *instance) error {
		p := &placements[slices.Index(o.instances, n)]
		*p = n.placement()
		if !p.Runs() {
			return nil
		}
		access, err := o.accessTo(ctx, n, n.member.CurrentSettings)
		p.Client = access.Client
		return err
	})
}
