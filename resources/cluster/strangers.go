package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// A stranger is a member of an earlier or other cluster of the same name, such as one whose host has returned after a restore.
type stranger struct{ label, warning string }

// loggedIDs are what the hosts' data says of itself, whether or not the members run.
type loggedIDs struct {
	// cluster is in hexadecimal, and empty if no host has data. That of a declared member comes first.
	cluster string
	// members are those of that cluster.
	members []uint64
}

func (o *observation) readIDs(ctx context.Context) (all loggedIDs) {
	type reading struct{ member, cluster uint64 }
	readings := parallel.Map(o.where(hasData), func(n *instance) (r reading) {
		r.member, r.cluster, _ = n.member.Log().IDs(ctx) // a log that cannot be read names nobody
		return r
	})
	for _, r := range readings {
		if id := fmt.Sprintf("%x", r.cluster); r.member != 0 && id == cmp.Or(all.cluster, id) {
			all.members, all.cluster = append(all.members, r.member), id
		}
	}
	return all
}

// Identify tells the cluster on the hosts from others of its name. In the middle of a restore it says nothing.
func (c *Cluster) Identify(ctx context.Context) (id site.Identity) {
	o, _ := c.latest(ctx)
	if o == nil || o.midRestore() {
		return id
	}
	id.ID, id.Empty = o.readIDs(ctx).cluster, o.unreachable(false) == nil && len(o.where(hasData))+len(o.where(isRunning)) == 0
	for _, s := range o.strangers {
		id.Strangers = append(id.Strangers, s.label)
	}
	return id
}

// orderByRestore returns nil twice unless one of two members is from a restore. A restore raises the revision beyond any that
// writes reach, and above the revision of each earlier restore.
func orderByRestore(ctx context.Context, a, b *instance) (older, newer *instance) {
	revisions, err := site.Map([]*instance{a, b}, func(n *instance) (int64, error) {
		return snapshot.RevisionOf(host.ReaderAt(ctx, n.site, n.member.Current.Database()))
	})
	const restored = 365 * 24 * 3600 * revisionsPerSecond
	switch {
	case err != nil || slices.Max(revisions) < restored:
		return nil, nil
	case revisions[0] > revisions[1]:
		return b, a
	}
	return a, b
}

// adviseOnReturned is the end of a message about members of two clusters.
func adviseOnReturned(older, newer *instance) string {
	if older == nil {
		return ""
	}
	return fmt.Sprintf(".\nThe cluster of %s comes from a later restore. If %s is a member from before that, stop it and rename its data. "+
		"To do so, run this as root on %s, and then apply again:\n  %s", newer.name, older.Label(), older.site.Name(), older.member.RenameCommand())
}
