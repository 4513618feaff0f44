package etcdform

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
	"github.com/etcdform/etcdform/resources/backup"
)

// A Snapshot is a file that has been verified.
type Snapshot struct {
	source  snapshot.Source
	secrets secretFilter
	// release is nil for a file of the caller's.
	release func()
}

// SnapshotInfo says what a snapshot holds. What is not known is empty.
type SnapshotInfo struct {
	ID string `json:"id"`
	// Location is a file, an object in a store, HOST:FILE, or a member.
	Location string `json:"location"`
	// Time is when it was taken, if Dated, and otherwise when its file was written.
	Time  time.Time `json:"time"`
	Dated bool      `json:"dated"`
	// Cluster is a name, and ClusterID is etcd's, in hexadecimal.
	Cluster   string   `json:"cluster"`
	ClusterID string   `json:"cluster_id"`
	Members   []string `json:"members"`
	Version   string   `json:"version"`
	Revision  int64    `json:"revision"`
	Keys      int64    `json:"keys"`
	// Size is in bytes, without compression.
	Size int64 `json:"size"`
	// Proven is true if its keys were compared with the live cluster's when it was taken.
	Proven bool `json:"proven"`
	// Survivor is the member whose data it is, for [SnapshotChoice.Member].
	Survivor string `json:"survivor,omitempty"`
	// Replayed counts the revisions that were added from the change log. With any, Time is that of the last.
	Replayed int64 `json:"replayed,omitempty"`
}

// Info says what the snapshot holds.
func (s *Snapshot) Info() SnapshotInfo { return *s.secrets.snapshot(&s.source) }

// Warnings are on how the snapshot was chosen, such as that a newer one was skipped. A restore's result has them too.
func (s *Snapshot) Warnings() []string { return s.secrets.texts(s.source.Warnings) }

// Close deletes the copy that [Config.FetchSnapshot] has made. Otherwise the next operation after this process does.
func (s *Snapshot) Close() {
	if s.release != nil {
		s.release()
	}
}

func (f secretFilter) snapshot(s *snapshot.Source) *SnapshotInfo {
	if s == nil {
		return nil
	}
	info := &SnapshotInfo{
		ID: f.Text(s.ID), Location: f.Text(s.Location), Time: s.Time.UTC(), Dated: s.Dated, Cluster: f.Text(s.Cluster), ClusterID: s.ClusterID,
		Members: []string{}, Version: s.Version(), Revision: s.Revision, Keys: s.Keys, Size: s.Size, Proven: s.Hash != nil, Survivor: f.Text(s.Survivor),
		Replayed: s.Replayed,
	}
	for _, m := range s.Members {
		info.Members = append(info.Members, f.Text(m.Name))
	}
	return info
}

var errNoStorage = change.Refuse("a snapshot cannot be read without Options.Storage")

func checkSnapshotPath(file string) error {
	if !filepath.IsAbs(file) {
		return change.Refuse("the snapshot's path must be absolute, and is %q", file)
	}
	return nil
}

// OpenSnapshot verifies the snapshot in file, an absolute path. It needs [Options.Storage].
func (c *Config) OpenSnapshot(file string) (*Snapshot, error) {
	if err := checkSnapshotPath(file); err != nil {
		return nil, err
	}
	if c.options.Storage == nil {
		return nil, errNoStorage
	}
	scratch.Sweep(filepath.Dir(file))
	verified, err := c.options.Storage.Open(file)
	if err != nil {
		return nil, c.secrets.error(change.Refuse("%w", err))
	}
	return &Snapshot{source: snapshot.Source{File: verified, Location: file}, secrets: c.secrets}, nil
}

// SnapshotChoice names one snapshot, by exactly one of File, ID, Latest and Member, or a moment, by Revision or At.
type SnapshotChoice struct {
	// File, an absolute path, is a snapshot, or a backup that was copied from a store under its own name.
	File string
	// ID is one from [Config.ListSnapshots]. Latest takes the newest there that has no Fault, with all that the change
	// log has after it.
	ID     string
	Latest bool
	// Member is a survivor of a cluster that has lost its quorum. Its data is copied, whether it runs or not.
	Member string
	// Revision or At is a moment in one of the [SnapshotList.Spans]. With ID the replay starts from that backup.
	Revision int64
	At       time.Time
	// IdentityFiles, absolute paths, have age's private keys.
	IdentityFiles []string

	_ struct{}
}

func (c *Config) newFetch(choice SnapshotChoice) (*backup.Fetch, error) {
	given := 0
	for _, isSet := range []bool{choice.File != "", choice.ID != "", choice.Latest, choice.Member != ""} {
		if isSet {
			given++
		}
	}
	target := store.Target{Revision: choice.Revision, Time: choice.At}
	switch isMoment := choice.Revision != 0 || !choice.At.IsZero(); {
	case given > 1 || (given == 0 && !isMoment):
		return nil, change.Refuse("a SnapshotChoice needs exactly one of File, ID, Latest and Member, or a Revision or At")
	case isMoment && (choice.Revision < 0 || (choice.Revision > 0 && !choice.At.IsZero()) || choice.File+choice.Member != ""):
		return nil, change.Refuse("a moment is either a Revision above zero or At, and cannot go with File or Member")
	case choice.File != "" && !filepath.IsAbs(choice.File):
		return nil, checkSnapshotPath(choice.File)
	case c.options.Storage == nil:
		return nil, errNoStorage
	}
	for _, file := range choice.IdentityFiles {
		if !filepath.IsAbs(file) {
			return nil, change.Refuse("the path of an identity must be absolute, and is %q", file)
		}
	}
	return &backup.Fetch{
		Choice: backup.Choice{File: choice.File, ID: choice.ID, Latest: choice.Latest, Member: choice.Member, Target: target, IdentityFiles: choice.IdentityFiles},
		Tools:  backup.Tools{Storage: c.options.Storage},
	}, nil
}

// FetchSnapshot brings a snapshot to this machine's temporary directory, decrypts it, and checks it against its checksums.
// It needs [Options.Storage], and changes nothing on any host. Close the result.
func (c *Config) FetchSnapshot(ctx context.Context, choice SnapshotChoice, o ClusterOptions) (*Snapshot, error) {
	fetch, err := c.newFetch(choice)
	if err != nil {
		return nil, err
	}
	result, err := c.execute(ctx, run.Fetch(fetch), c.clusterOptions(o))
	if err == nil {
		return &Snapshot{source: *fetch.Source, secrets: c.secrets, release: fetch.Close}, nil
	}
	fetch.Close()
	if errors.Is(err, ErrFailed) {
		// There is no result to say why.
		err = change.Code(result.Resources[0].Code).Errorf(change.Failed, "%s", result.Resources[0].Error)
	}
	return nil, err
}

// tools are for the operations that start a scratch etcd.
func (c *Config) tools() (backup.Tools, error) {
	switch {
	case c.options.Storage == nil:
		return backup.Tools{}, errNoStorage
	case c.run.Builtin == nil:
		return backup.Tools{}, change.Refuse("a snapshot cannot be restored on this machine without Options.Builtin")
	}
	return backup.Tools{Storage: c.options.Storage, Etcd: c.run.Builtin.Path}, nil
}

// VerifySnapshot restores each copy of a snapshot into a scratch etcd, and compares it with what was recorded when it was
// pushed. It needs [Options.Storage] and [Options.Builtin], and no cluster.
func (c *Config) VerifySnapshot(ctx context.Context, choice SnapshotChoice, o ClusterOptions) (*Result, error) {
	fetch, err := c.newFetch(choice)
	if err == nil {
		fetch.Verifies = true
		fetch.Tools, err = c.tools()
	}
	if err != nil {
		return c.conclude(run.Outcome{}, err)
	}
	defer fetch.Close()
	result, err := c.execute(ctx, run.Fetch(fetch), c.clusterOptions(o))
	result.Snapshot = c.secrets.snapshot(fetch.Source)
	return result, err
}

// PushSnapshot takes a snapshot, proves that it restores to the live cluster's keys, uploads it to each of the cluster's
// stores, and prunes those. It needs [Options.Storage] and [Options.Builtin], and takes no lock. The result has a
// resource for each store.
func (c *Config) PushSnapshot(ctx context.Context, o ClusterOptions) (*Result, error) {
	tools, err := c.tools()
	if err != nil {
		return c.conclude(run.Outcome{}, err)
	}
	push := &backup.Push{Tools: tools}
	result, err := c.execute(ctx, run.Push(push), c.clusterOptions(o))
	if result.Summary.Changed > 0 {
		result.Snapshot = c.secrets.snapshot(push.Taken())
	}
	return result, err
}
