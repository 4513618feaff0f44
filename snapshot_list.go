package etcdform

import (
	"context"
	"errors"
	"time"

	"github.com/etcdform/etcdform/internal/run"
)

// SnapshotList has a cluster's snapshots, newest first.
type SnapshotList struct {
	Format    int              `json:"format"`
	Snapshots []ListedSnapshot `json:"snapshots"`
	// Spans are what the stores' change logs can restore, newest first.
	Spans []Span `json:"spans,omitempty"`
	// Warnings name the hosts that could not be asked, and the directories that do not exist.
	Warnings []string `json:"warnings,omitempty"`
	// Error says why a store, or anything at all, could not be listed.
	Error string `json:"error,omitempty"`
	// Code is the [ErrorCode] of Error.
	Code string `json:"code,omitempty"`
}

// A Span is a run of revisions, each of which can be restored.
type Span struct {
	// Address is that of the store's block.
	Address      string    `json:"address"`
	ClusterID    string    `json:"cluster_id"`
	FromRevision int64     `json:"from_revision"`
	FromTime     time.Time `json:"from_time"`
	ToRevision   int64     `json:"to_revision"`
	ToTime       time.Time `json:"to_time"`
}

// ListedSnapshot is a snapshot in one place. What is not known is empty.
type ListedSnapshot struct {
	// ID is the same for the copies of one backup in several stores.
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Revision int64     `json:"revision"`
	// Size is in bytes, as it is stored.
	Size    int64  `json:"size"`
	Version string `json:"version"`
	// Location is an object in a store, or HOST:FILE. Address is that of the store's or the timer's block.
	Location string `json:"location"`
	Address  string `json:"address"`
	// Keys and ClusterID are known only in a store.
	Keys      int64  `json:"keys,omitempty"`
	ClusterID string `json:"cluster_id,omitempty"`
	// Proven is false for a timer's snapshot, and for a backup with a Fault.
	Proven    bool `json:"proven"`
	Encrypted bool `json:"encrypted"`
	// Fault is why [SnapshotChoice.Latest] skips it.
	Fault string `json:"fault,omitempty"`
}

// ListSnapshots returns the snapshots in the cluster's stores, and those that its timers have saved on the hosts. The result is
// never nil: along with the error of one store, it has what the other places hold.
func (c *Config) ListSnapshots(ctx context.Context, o ClusterOptions) (*SnapshotList, error) {
	listing, err := run.List(ctx, c.loaded, c.clusterOptions(o))
	list, f := &SnapshotList{Format: Format, Snapshots: []ListedSnapshot{}}, c.secrets
	for _, e := range listing.Entries() {
		list.Snapshots = append(list.Snapshots, ListedSnapshot{
			ID: f.Text(e.ID), Time: e.Time.UTC(), Revision: e.Revision, Size: e.Size, Version: e.Version, Location: f.Text(e.Location), Address: e.Block,
			Keys: e.Keys, ClusterID: e.ClusterID, Proven: e.Proven, Encrypted: e.Encrypted, Fault: f.Text(e.Fault),
		})
	}
	for _, s := range listing.Spans() {
		list.Spans = append(list.Spans, Span{
			Address: s.Block, ClusterID: s.ClusterID, FromRevision: s.From.Revision, FromTime: s.From.Time.UTC(), ToRevision: s.To.Revision, ToTime: s.To.Time.UTC(),
		})
	}
	list.Warnings = f.texts(listing.Missing)
	for _, unlisted := range listing.HostErrors {
		list.Warnings = append(list.Warnings, f.Text(unlisted.Error()))
	}
	if err == nil {
		err = errors.Join(listing.StoreErrors...)
	}
	if err = f.error(err); err != nil {
		list.Error, list.Code = err.Error(), ErrorCode(err)
	}
	return list, err
}
