package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/internal/store"
)

// Store is an etcd_backup_store block, for the length of one run.
type Store struct {
	Address, Name string
	// Cluster is a name.
	Cluster string
	Spec    *spec.Store

	opened store.Store
}

// Plan implements change.Resource. A store has nothing on any host, and an apply must not depend on its being up.
func (*Store) Plan(context.Context) change.Plan { return change.Plan{} }

// Destroy implements change.Resource. Backups outlive their cluster.
func (*Store) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (s *Store) open(ctx context.Context) (_ store.Store, err error) {
	if s.opened.Bucket == nil {
		s.opened, err = store.Open(ctx, s.Spec, s.Cluster)
	}
	return s.opened, err
}

// Close ends the connections.
func (s *Store) Close() {
	if s.opened.Bucket != nil {
		s.opened.Bucket.Close()
	}
}

func (s *Store) list(ctx context.Context) ([]store.Backup, error) {
	opened, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	return opened.List(ctx)
}

// faultOf is empty for a backup that counts as proven.
func faultOf(b store.Backup) string {
	switch {
	case b.Fault != nil:
		return b.Fault.Error()
	case b.Suspect():
		return "it was taken under the CORRUPT alarm"
	}
	return ""
}

// describe adds what a manifest knows and the snapshot does not.
func describe(s *snapshot.Source, m store.Manifest) {
	s.ID, s.ClusterID = m.ID, m.ClusterID
	if s.Annotate(snapshot.Note{EtcdVersion: m.EtcdVersion, Cluster: m.Cluster, Time: m.Time}); m.Witness != "" {
		s.Hash = &m.Hash
	}
}

// statusTimeout keeps a store that is down from holding up the report on the members.
const statusTimeout = 10 * time.Second

// Status reports on the newest proven backup. clusterID returns "" if the hosts do not tell it.
func (s *Store) Status(ctx context.Context, clusterID func() string) status.Store {
	row := status.Store{Name: s.Name, URL: s.Spec.URL}
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer in %s", statusTimeout))
	defer cancel()
	all, err := s.list(ctx)
	if err != nil {
		row.Detail = err.Error()
		return row
	}
	const advice = "run `" + hint.Push + "`"
	proven := slices.DeleteFunc(all, func(b store.Backup) bool { return faultOf(b) != "" })
	if len(proven) == 0 {
		row.Detail = "it has no proven backup: " + advice
		return row
	}
	id := clusterID()
	own := slices.IndexFunc(proven, func(b store.Backup) bool { return id == "" || b.ClusterID == id })
	row.ID, row.Newest = proven[max(0, own)].ID, proven[max(0, own)].Time
	switch {
	case own < 0:
		row.Detail = "its backups are from before a restore, or of another cluster of this name: " + advice
	case s.Spec.Interval > 0 && time.Since(row.Newest)/2 > s.Spec.Interval:
		row.Detail = fmt.Sprintf("a backup is overdue, since interval is %s: "+advice, s.Spec.Interval)
	}
	return row
}
