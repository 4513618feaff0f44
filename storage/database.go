package storage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
)

func value(tx *bolt.Tx, bucket, key string) []byte {
	if b := tx.Bucket([]byte(bucket)); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

// appendChecksum first drops the space that etcd has reserved at the end of the file.
func appendChecksum(database string) error {
	var size int64
	if err := view(database, func(tx *bolt.Tx) error { size = tx.Size(); return nil }); err != nil {
		return err
	}
	f, err := os.OpenFile(database, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Truncate(size); err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return err
	}
	_, err = f.Write(sum.Sum(nil))
	return errors.Join(err, f.Sync())
}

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

func view(database string, read func(*bolt.Tx) error) error {
	db, err := bolt.Open(database, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(read)
}

// survivePanic is deferred around the reading of a database: bolt and etcd's storage panic on damaged data.
func survivePanic(faulted bool, err *error) {
	debug.SetPanicOnFault(faulted)
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the database is damaged: %v", cause)
	}
}
