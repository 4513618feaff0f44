package storage

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime/debug"

	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/etcdform/etcdform/internal/snapshot"
)

// Replay applies revisions to a snapshot, in place.
func (files) Replay(file string, revisions iter.Seq2[snapshot.Revision, error]) (guessedTTLs int, err error) {
	defer survivePanic(debug.SetPanicOnFault(true), &err)
	info, err := os.Stat(file)
	if err != nil {
		return 0, err
	}
	if err := os.Truncate(file, info.Size()-sha256.Size); err != nil {
		return 0, err
	}
	r := replayer{keyStore: openKeyStore(file), granted: map[lease.LeaseID]bool{}}
	guessedTTLs, err = r.applyAll(revisions)
	if err := cmp.Or(err, r.close()); err != nil {
		return 0, err
	}
	return guessedTTLs, appendChecksum(file)
}

type replayer struct {
	keyStore
	// granted has the leases that the snapshot lacked, and whether their TTL is known.
	granted map[lease.LeaseID]bool
}

func (r replayer) applyAll(revisions iter.Seq2[snapshot.Revision, error]) (guessedTTLs int, err error) {
	for revision, err := range revisions {
		if err != nil {
			return 0, err
		}
		if err := r.apply(revision); err != nil {
			return 0, err
		}
	}
	return r.finish()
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
	txn.End()
	if !fits || r.keys.Rev() != revision.Number {
		return fmt.Errorf("revision %d of the change log does not follow from the snapshot's data", revision.Number)
	}
	return nil
}

// finish drops the history and the empty leases, as the live cluster would have. The change log records neither, and with
// all that history the database could be over its quota.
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
	}
	if err := cmp.Or(err, compactErr); err != nil {
		return 0, err
	}
	<-compacted
	r.keys.Commit()
	return guessedTTLs, r.backend.Defrag()
}
