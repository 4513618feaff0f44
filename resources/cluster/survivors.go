package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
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

// loggedIDs are what the hosts' data says of itself, whether or not the members run.
type loggedIDs struct {
	// cluster is in hexadecimal, and empty if no host has data. That of a declared member comes first.
	cluster string
	members []uint64
}

func (o *observation) readIDs(ctx context.Context) (all loggedIDs) {
	for _, ids := range parallel.Map(o.where(hasData), func(n *instance) (ids [2]uint64) {
		ids[0], ids[1], _ = n.member.Log().IDs(ctx) // a log that cannot be read names nobody
		return ids
	}) {
		if ids[0] != 0 {
			all.members, all.cluster = append(all.members, ids[0]), cmp.Or(all.cluster, fmt.Sprintf("%x", ids[1]))
		}
	}
	return all
}

// ID returns etcd's ID of the cluster whose data the hosts have, or "".
func (c *Cluster) ID(ctx context.Context) string {
	if o, _ := c.latest(ctx); o != nil {
		return o.readIDs(ctx).cluster
	}
	return ""
}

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

// adviseOnReturned is the end of an error about members of two clusters. A restore raises the revision beyond any that
// writes reach, which shows whether one of them may be from before the other's restore.
func adviseOnReturned(ctx context.Context, a, b *instance) string {
	revisions, err := site.Map([]*instance{a, b}, func(n *instance) (int64, error) {
		return snapshot.RevisionOf(host.ReaderAt(ctx, n.site, n.member.Current.Database()))
	})
	const restored = 365 * 24 * 3600 * revisionsPerSecond
	if err != nil || slices.Max(revisions) < restored {
		return ""
	} else if revisions[0] > revisions[1] {
		a, b = b, a
	}
	return fmt.Sprintf(".\nThe cluster of %s comes from a later restore. If %s is a member from before that, and is to join afresh, "+
		"run this as root on %s, and then apply again:\n  %s", b.name, a.name, a.site.Name(), a.member.RenameCommand())
}
