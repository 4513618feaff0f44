package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/site"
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

	// Creates reports whether the run is about to create the cluster.
	Creates func() bool

	opened store.Store
	log    store.Log
	// earlier is the newest backup from before this run has created the cluster. asked is true after the first plan.
	earlier store.Backup
	asked   bool
}

// Plan implements change.Resource. A store has nothing on any host, and an apply must not depend on its being up.
func (s *Store) Plan(ctx context.Context) (plan change.Plan) {
	if !s.asked && s.Creates() {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if all, _ := s.list(ctx); len(all) > 0 {
			s.earlier = all[0]
		}
	}
	s.asked = true
	if s.earlier.ID != "" {
		plan.Notef(s.Address, change.Warning, "this creates an empty cluster, but the store has backups of a cluster named %s. "+
			"If that one is lost, run `"+hint.Restore+" "+hint.ID+" %s` in place of apply", s.Cluster, s.earlier.ID)
	}
	return plan
}

func (s *Store) isMissing() bool {
	if s.Spec.S3 != nil {
		return false
	}
	_, err := os.Stat(s.Spec.URL)
	return errors.Is(err, fs.ErrNotExist)
}

// Destroy implements change.Resource. Backups outlive their cluster.
func (*Store) Destroy(context.Context, bool) change.Plan { return change.Plan{} }

func (s *Store) open(ctx context.Context) (_ store.Store, err error) {
	if s.opened.Bucket == nil {
		s.opened, err = store.Open(ctx, s.Spec, s.Cluster)
	}
	return s.opened, err
}

func (s *Store) openLog(ctx context.Context) (_ store.Log, err error) {
	if s.log == (store.Log{}) {
		s.log, err = store.OpenLog(ctx, s.Spec, s.Cluster)
	}
	return s.log, err
}

func (s *Store) listLog(ctx context.Context) ([]store.Segment, error) {
	log, err := s.openLog(ctx)
	if err != nil {
		return nil, err
	}
	return log.List(ctx)
}

// Newest returns the last whole backup of a cluster, even if it is suspect. The result is zero if there is none, or the login may only write.
func (s *Store) Newest(ctx context.Context, clusterID string) (store.Manifest, error) {
	all, err := s.list(ctx)
	if at := slices.IndexFunc(all, func(b store.Backup) bool { return b.Fault == nil && b.ClusterID == clusterID }); at >= 0 {
		return all[at].Manifest, nil
	} else if errors.Is(err, fs.ErrPermission) {
		return store.Manifest{}, nil
	}
	return store.Manifest{}, err
}

// Close ends the connections.
func (s *Store) Close() {
	s.log.Close()
	s.opened.Close()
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
	s.Annotate(snapshot.Note{EtcdVersion: m.EtcdVersion, Cluster: m.Cluster, Time: m.Time})
	if m.Witness != "" {
		s.Hash = &m.Hash
	}
}

// statusTimeout keeps a store that is down from holding up the report on the members.
const statusTimeout = 10 * time.Second

// Status reports on the newest proven backup.
func (s *Store) Status(ctx context.Context, identify func() site.Identity) status.Store {
	row := status.Store{Name: s.Name, URL: s.Spec.URL, Address: s.Address, Interval: s.Spec.Interval}
	ctx, cancel := context.WithTimeoutCause(ctx, statusTimeout, fmt.Errorf("no answer in %s", statusTimeout))
	defer cancel()
	all, err := s.list(ctx)
	if err != nil {
		row.Fault, row.Detail = status.StoreUnreachable, err.Error()
		return row
	}
	const advice = "run `" + hint.Push + "`"
	proven := slices.DeleteFunc(slices.Clone(all), func(b store.Backup) bool { return faultOf(b) != "" })
	if len(proven) == 0 {
		row.Fault, row.Detail = status.BackupMissing, "it has no proven backup: "+advice
		return row
	}
	for _, b := range slices.Backward(proven) {
		row.Sizes = append(row.Sizes, status.Size{Time: b.Time, Bytes: b.Data.Size})
	}
	cluster := identify()
	own := slices.IndexFunc(proven, func(b store.Backup) bool { return cluster.ID == "" || b.ClusterID == cluster.ID })
	row.ID, row.Newest = proven[max(0, own)].ID, proven[max(0, own)].Time
	switch {
	case cluster.Empty:
		row.Fault, row.Detail = status.ClusterLost, "no host has the cluster's data. Do not apply: if that data is lost, run `"+hint.Restore+" "+hint.Latest+"`"
	case all[0].Broken():
		row.Fault, row.Detail = status.BackupDamaged, fmt.Sprintf("the newer backup %s is damaged (%v): "+advice, all[0].ID, all[0].Fault)
	case own < 0:
		row.Fault, row.Detail = status.BackupMissing, "its backups are from before a restore, or of another cluster of this name: "+advice
	case s.Spec.Interval > 0 && time.Since(row.Newest)/2 > s.Spec.Interval:
		row.Fault, row.Detail = status.BackupOverdue, fmt.Sprintf("a backup is overdue, since interval is %s: "+advice, s.Spec.Interval)
	}
	return row
}
