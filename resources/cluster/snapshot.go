package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
)

const (
	snapshotPrefix = "before-"
	// keptSnapshots bounds the space that upgrades take on a member's disk.
	keptSnapshots = 2
)

func (n *instance) snapshotDir() string { return path.Join(n.member.Current.DataDir, "snapshots") }

// snapshotKeeper prefers a member that stays.
func (o *observation) snapshotKeeper() *instance {
	holders := o.where(hasData)
	return holders[max(0, slices.IndexFunc(holders, func(n *instance) bool { return n.declared != nil && n.votes() }))]
}

// databaseSize is the largest among the voters, or 0 if none serves.
func (o *observation) databaseSize() (size int64) {
	for _, voter := range o.voters() {
		size = max(size, voter.probed.Status.DbSize)
	}
	return size
}

// checkSnapshotSpace lets a plan refuse an upgrade whose snapshot has no room. Without a member that serves, the size
// is not known before the step.
func (o *observation) checkSnapshotSpace(ctx context.Context) error {
	size := o.databaseSize()
	if size == 0 || len(o.where(hasData)) == 0 {
		return nil
	}
	n := o.snapshotKeeper()
	// What killed runs left is removed before the snapshot is saved.
	partial, err := n.partialSnapshots(ctx)
	if err != nil {
		return err
	}
	for _, file := range append(partial, path.Join(n.member.Current.DataDir, "member"+member.StagedSuffix, "snap", "db")) {
		if info, err := n.site.Stat(ctx, file); err == nil {
			size -= info.Size
		}
	}
	if err := host.CheckSpace(ctx, n.site, n.snapshotDir(), size+logSpace); err != nil {
		return fmt.Errorf("member %s keeps the snapshot that an upgrade or a takeover needs: %w", n.Label(), err)
	}
	return nil
}

func (o *observation) snapshot(ctx context.Context) error {
	n, source := o.snapshotKeeper(), o.voters()[0]
	// A resumed upgrade saves another, which the older release must be able to restore too.
	for _, other := range o.voters() {
		if other.probed.Versions != nil && (source.probed.Versions == nil || other.probed.Versions.Server.LessThan(source.probed.Versions.Server)) {
			source = other
		}
	}
	if err := host.CheckSpace(ctx, n.site, n.snapshotDir(), source.probed.Status.DbSize+logSpace); err != nil {
		return err
	}
	name := fmt.Sprintf("%s%s-etcd-%s.db", snapshotPrefix, time.Now().UTC().Format("20060102-150405"), source.probed.Status.Version)
	err := source.client.SaveSnapshot(ctx, func(r io.Reader) error {
		return n.site.WriteFile(ctx, path.Join(n.snapshotDir(), name), r, host.Access{Mode: 0o600})
	})
	if err != nil {
		return fmt.Errorf("no version is changed, and no member taken over, without a snapshot: %w", err)
	}
	o.cluster.snapshotted = true
	if etcd.Corrupt(source.probed.Status) {
		// The older snapshots may be the only sound ones.
		return nil
	}
	names, err := n.site.ReadDir(ctx, n.snapshotDir())
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, snapshotPrefix) })
	for _, old := range names[:max(0, len(names)-keptSnapshots)] {
		err = errors.Join(err, n.site.RemoveAll(ctx, path.Join(n.snapshotDir(), old)))
	}
	return err
}

// planLeftovers adds to n.desired.prepare the removal of the copies of the data that killed runs left on the instance's host: a
// restore's upload, and an upgrade's partial snapshot. The runs that write those hold the host's lock, as this one does.
func (o *observation) planLeftovers(ctx context.Context, n *instance) error {
	if o.cluster.stepped {
		// The run's first observation has found them all.
		return nil
	}
	var partial, leftovers []string
	var listing errgroup.Group
	listing.Go(func() (err error) { partial, err = n.partialSnapshots(ctx); return err })
	for _, dir := range n.restoredDirs() {
		if there, err := host.Exists(ctx, n.site, dir.staged); err != nil {
			return err
		} else if there {
			leftovers = append(leftovers, dir.staged)
		}
	}
	if err := listing.Wait(); err != nil {
		return err
	}
	for _, leftover := range append(partial, leftovers...) {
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
