package storage

import (
	"errors"
	"math"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/snapshot"
)

// unpack writes a member's data directory. etcdutl raises the revision from that of the last write.
func unpack(file string, lastWrite int64, dir string, m snapshot.Target) (err error) {
	defer survivePanic(debug.SetPanicOnFault(true), &err)
	config := etcdutl.RestoreConfig{
		SnapshotPath: file, OutputDataDir: dir, Name: m.Name, PeerURLs: []string{m.PeerURL},
		InitialCluster: m.InitialCluster, InitialClusterToken: m.Token,
		// A scratch copy is of a file that was verified a moment ago.
		SkipHashCheck: m.Scratch,
	}
	if !m.Scratch {
		config.RevisionBump, config.MarkCompacted = uint64(m.Revision-lastWrite), true
	}
	if err := etcdutl.NewV3(zap.NewNop()).Restore(config); err != nil {
		return err
	}
	db, err := bolt.Open(filepath.Join(dir, "member", "snap", "db"), 0o600, &bolt.Options{NoFreelistSync: true, NoSync: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		// The alarms name members that are gone, and would stop all writes.
		if err := empty(tx, alarmBucket); err != nil || !m.Scratch {
			return err
		}
		// The scratch etcd chooses its own version, even in the middle of a downgrade.
		return errors.Join(empty(tx, "cluster"), disableAuth(tx), prolongLeases(tx))
	})
	return errors.Join(err, db.Close())
}

func empty(tx *bolt.Tx, bucket string) error {
	if tx.Bucket([]byte(bucket)) == nil {
		return nil
	}
	if err := tx.DeleteBucket([]byte(bucket)); err != nil {
		return err
	}
	_, err := tx.CreateBucket([]byte(bucket))
	return err
}

func disableAuth(tx *bolt.Tx) error {
	if bucket := tx.Bucket([]byte("auth")); bucket != nil {
		return bucket.Put([]byte("authEnabled"), []byte{0})
	}
	return nil
}

// prolongLeases keeps keys from being deleted while they are compared or read.
func prolongLeases(tx *bolt.Tx) error {
	bucket := tx.Bucket([]byte("lease"))
	if bucket == nil {
		return nil
	}
	prolonged := map[string][]byte{}
	err := bucket.ForEach(func(id, stored []byte) (err error) {
		var lease leasepb.Lease
		if err := proto.Unmarshal(stored, &lease); err != nil {
			return err
		}
		lease.RemainingTTL = math.MaxInt32
		prolonged[string(id)], err = proto.Marshal(&lease)
		return err
	})
	for id, lease := range prolonged {
		err = errors.Join(err, bucket.Put([]byte(id), lease))
	}
	return err
}
