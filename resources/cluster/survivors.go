package cluster

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/site"
)

// Survivors returns the members on all hosts, also in the middle of a restore, which restoring then says.
func (c *Cluster) Survivors(ctx context.Context) (_ []site.Placement, restoring bool, err error) {
	o, err := c.observeHosts(ctx)
	if err != nil {
		return nil, false, err
	} else if o.midRestore() {
		return o.placements(), true, nil
	}
	return o.placements(), false, o.conflict
}

func isRestoring(n *instance) bool { return n.identity.Restoring != 0 }

func (o *observation) midRestore() bool { return len(o.where(isRestoring)) > 0 }

// rankSurvivors reads the logs only when the advice may be to rebuild, and more than one member could serve for that.
// Without a quorum no log gains an agreed entry, so each is read once in a run.
func (o *observation) rankSurvivors(ctx context.Context) {
	s := &o.state
	lacking := s.HostUnreachable || s.Some(func(n planner.Instance) bool { return n.Damaged }) || slices.ContainsFunc(s.Entries, s.Lost)
	if len(o.where(hasData)) < 2 || !lacking || !s.Some(func(n planner.Instance) bool { return n.Answers }) {
		return
	}
	parallel.Each(o.instances, func(i int, n *instance) {
		if !n.reachable() || !hasData(n) {
			return
		}
		known, ok := o.cluster.logEnds.Load(n.Label())
		if !ok {
			known, _ = n.member.Log().End(ctx) // a log that cannot be read ranks last
			o.cluster.logEnds.Store(n.Label(), known)
		}
		s.Instances[i].LogTerm, s.Instances[i].LogIndex = known.(raftlog.End).Term, known.(raftlog.End).Index
	})
}
