package storage

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// Rebuild verifies the database, applies the writes that are only in the log, and
// appends the checksum.
func (files) Rebuild(database string, segments []string) (r snapshot.Rebuilt, err error) {
	defer survivePanic(debug.SetPanicOnFault(true), &err)
	var log logTail
	err = view(database, func(tx *bolt.Tx) error {
		if err := checkPages(tx); err != nil {
			return err
		}
		applied := appliedIndex(tx)
		log, r.LogError = readLog(segments, applied)
		r.Voter = isVoter(tx, log.member)
		r.Last = applied + uint64(len(log.entries))
		r.Committed = max(applied, min(log.committed, r.Last))
		return nil
	})
	if err != nil {
		return r, fmt.Errorf("the database is damaged: %w", err)
	}
	if len(log.entries) > 0 {
		if err := replay(database, log.entries); err != nil {
			return r, err
		}
	}
	err = view(database, func(tx *bolt.Tx) error {
		r.Corrupt = slices.Contains(alarms(tx), pb.AlarmType_CORRUPT)
		return nil
	})
	if err != nil {
		return r, err
	}
	return r, appendChecksum(database)
}

func checkPages(tx *bolt.Tx) error {
	if tx.Bucket([]byte("key")) == nil {
		return errors.New("it has no keyspace")
	}
	// Check would meet a page of garbage in a goroutine of its own, where a panic ends the program.
	err := tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
		return bucket.ForEach(func(_, _ []byte) error { return nil })
	})
	if err != nil {
		return err
	}
	for problem := range tx.Check() {
		err = cmp.Or(err, problem)
	}
	return err
}

func appliedIndex(tx *bolt.Tx) uint64 {
	if index := value(tx, "meta", "consistent_index"); len(index) == 8 {
		return binary.BigEndian.Uint64(index)
	}
	return 0
}

// isVoter says no only on evidence: the member's ID is unknown when its log is damaged, and the list in the database
// is not reliable before etcd 3.6.
func isVoter(tx *bolt.Tx, id uint64) bool {
	key := strconv.FormatUint(id, 16)
	var listed etcd.ListedMember
	learner := json.Unmarshal(value(tx, "members", key), &listed) == nil && listed.Learner
	return !learner && value(tx, "members_removed", key) == nil
}
