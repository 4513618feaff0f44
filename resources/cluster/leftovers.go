package cluster

import (
	"context"
	"path"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// planLeftovers adds to n.prepare the removal of the copies of the data that killed runs left on the node's host: a
// restore's upload, and an upgrade's partial snapshot. The runs that write those hold the host's lock, as this one does.
func (o *observation) planLeftovers(ctx context.Context, n *instance) error {
	if o.cluster.stepped {
		// The run's first observation has found them all.
		return nil
	}
	leftovers, err := n.partialSnapshots(ctx)
	if err != nil {
		return err
	}
	for _, dir := range n.restored() {
		if there, err := host.Exists(ctx, n.site, dir[1]); err != nil {
			return err
		} else if there {
			leftovers = append(leftovers, dir[1])
		}
	}
	for _, leftover := range leftovers {
		n.desired.prepare = append(n.desired.prepare, change.Change{
			Kind: change.RemoveFile, Subject: leftover,
			Summary: "remove " + leftover + ", which an interrupted run left",
			Do:      func(ctx context.Context) error { return n.site.RemoveAll(ctx, leftover) },
		})
	}
	return nil
}

// partialSnapshots are the temporary files of snapshots that were never finished.
func (n *instance) partialSnapshots(ctx context.Context) (files []string, err error) {
	names, err := n.site.ReadDir(ctx, n.snapshotDir())
	for _, name := range names {
		if strings.HasPrefix(name, "."+snapshotPrefix) && strings.Contains(name, ".db.etcdform-") {
			files = append(files, path.Join(n.snapshotDir(), name))
		}
	}
	return files, host.UnlessAbsent(err)
}
