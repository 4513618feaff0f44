package storage

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/etcdform/etcdform/internal/snapshot"
)

// A keyStore is etcd's own storage on a database, with no server. No lease ends in it.
type keyStore struct {
	backend backend.Backend
	cluster *membership.RaftCluster
	lessor  lease.Lessor
	keys    mvcc.KV
}

func openKeyStore(database string) keyStore {
	quiet := zap.NewNop()
	s := keyStore{backend: backend.NewDefaultBackend(quiet, database), cluster: membership.NewCluster(quiet)}
	// The lessor comes first: opening the keys attaches them to their leases.
	s.lessor = lease.NewLessor(quiet, s.backend, s.cluster, lease.LessorConfig{})
	s.keys = mvcc.NewStore(quiet, s.backend, s.lessor, mvcc.StoreConfig{CompactionBatchLimit: 20_000, CompactionSleepInterval: time.Millisecond})
	return s
}

// close must not be deferred: after a panic it would wait for ever for a lock.
func (s keyStore) close() error {
	s.lessor.Stop()
	return errors.Join(s.keys.Close(), s.backend.Close())
}

// Replay applies revisions to a snapshot, in place.
func (files) Replay(file string, revisions iter.Seq2[snapshot.Revision, error]) (guessedTTLs int, err error) {
	defer survivePanic(debug.SetPanicOnFault(true), &err)
	info, err := os.Stat(file)
	if err != nil {
		return 0, err
	} else if err := os.Truncate(file, info.Size()-sha256.Size); err != nil {
		return 0, err
	}
	r := replayer{keyStore: openKeyStore(file), granted: map[lease.LeaseID]bool{}}
	for revision, readErr := range revisions {
		if err = readErr; err == nil {
			err = r.apply(revision)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		guessedTTLs, err = r.finish()
	}
	if err := cmp.Or(err, r.close()); err != nil {
		return 0, err
	}
	var size int64
	if err := view(file, func(tx *bolt.Tx) error { size = tx.Size(); return nil }); err != nil {
		return 0, err
	}
	return guessedTTLs, appendChecksum(file, size)
}

type replayer struct {
	keyStore
	// granted has the leases that the snapshot lacked, and whether their TTL is known.
	granted map[lease.LeaseID]bool
}

func (r replayer) apply(revision snapshot.Revision) error {
	for _, c := range revision.Changes {
		if id := lease.LeaseID(c.Lease); id != lease.NoLease && r.lessor.Lookup(id) == nil {
			if _, err := r.lessor.Grant(id, cmp.Or(c.TTL, int64(snapshot.GuessedTTL.Seconds()))); err != nil {
				return err
			}
			r.granted[id] = c.TTL > 0
		}
	}
	fits, txn := true, r.keys.Write(traceutil.TODO())
	for _, c := range revision.Changes {
		if !c.Deleted {
			txn.Put(c.Key, c.Value, lease.LeaseID(c.Lease))
		} else if deleted, _ := txn.DeleteRange(c.Key, nil); deleted != 1 {
			fits = false
		}
	}
	if txn.End(); !fits || r.keys.Rev() != revision.Number {
		return fmt.Errorf("revision %d of the change log does not follow from the snapshot's data", revision.Number)
	}
	return nil
}

// finish drops what the live cluster would have dropped meanwhile, and the log does not tell of. With all that history the
// database could be over its quota.
func (r replayer) finish() (guessedTTLs int, err error) {
	for id, known := range r.granted {
		if len(r.lessor.Lookup(id).Keys()) == 0 {
			err = cmp.Or(err, r.lessor.Revoke(id))
		} else if !known {
			guessedTTLs++
		}
	}
	compacted, compactErr := r.keys.Compact(traceutil.TODO(), r.keys.Rev())
	if errors.Is(compactErr, mvcc.ErrCompacted) {
		return guessedTTLs, err
	} else if err := cmp.Or(err, compactErr); err != nil {
		return 0, err
	}
	<-compacted
	r.keys.Commit()
	return guessedTTLs, r.backend.Defrag()
}
