// Package storage reads etcd's data files for package etcdform: it turns a snapshot into a member's data, and a member's
// data into a snapshot. It links parts of the etcd server, so a program that restores no snapshot can leave it out.
package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"
	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/snapshot"
)

// New returns the value for etcdform.Options.Storage.
func New() snapshot.Storage { return files{} }

type files struct{}

// Open checks a snapshot against its own checksum, and reads what a restore
// must know of it.
func (files) Open(path string) (snapshot.File, error) {
	s := snapshot.File{Path: path}
	if err := verify(path); err != nil {
		return s, err
	}
	if err := inspect(&s); err != nil {
		return s, fmt.Errorf("%s is not a snapshot of etcd: %w", path, err)
	}
	// The database knows only its minor. The note beside it has the patch.
	var note snapshot.Note
	if text, err := os.ReadFile(path + snapshot.NoteSuffix); err == nil && json.Unmarshal(text, &note) == nil {
		if s.Server, err = semver.NewVersion(note.EtcdVersion); err == nil && s.Minor.Major == 0 {
			s.Minor = semver.Version{Major: s.Server.Major, Minor: s.Server.Minor}
		}
	}
	s.Unpack = func(dir string, m snapshot.Target) error {
		err := etcdutl.NewV3(zap.NewNop()).Restore(etcdutl.RestoreConfig{
			SnapshotPath: path, OutputDataDir: dir, Name: m.Name, PeerURLs: []string{m.PeerURL},
			InitialCluster: m.Founders, InitialClusterToken: m.Token, RevisionBump: m.Bump, MarkCompacted: true,
		})
		if err != nil || len(s.Alarms) == 0 {
			return err
		}
		return clearAlarms(filepath.Join(dir, "member", "snap", "db"))
	}
	return s, nil
}

func verify(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() <= sha256.Size {
		return fmt.Errorf("%s is not a snapshot: it is empty, or no regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.CopyN(sum, f, info.Size()-sha256.Size); err != nil {
		return err
	}
	stated, err := io.ReadAll(f)
	if err == nil && !bytes.Equal(stated, sum.Sum(nil)) {
		err = fmt.Errorf("%s does not match its own checksum: it is damaged or cut short, "+
			"or it is a copy of a member's db file and not a snapshot", path)
	}
	return err
}

func view(database string, read func(*bolt.Tx) error) error {
	db, err := bolt.Open(database, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(read)
}

func inspect(s *snapshot.File) error {
	return view(s.Path, func(tx *bolt.Tx) error {
		keys := tx.Bucket([]byte("key"))
		if keys == nil {
			return errors.New("it has no keyspace")
		}
		s.Alarms = alarms(tx)
		if last, _ := keys.Cursor().Last(); len(last) >= 8 {
			s.Revision = int64(binary.BigEndian.Uint64(last))
		}
		for _, at := range [][2]string{{"cluster", "clusterVersion"}, {"meta", "storageVersion"}} {
			// 3.0 stands in while a cluster has not agreed on a version.
			v, err := semver.NewVersion(string(value(tx, at[0], at[1])))
			if err == nil && (v.Major > 3 || v.Minor > 0) && s.Minor.LessThan(*v) {
				s.Minor = *v
			}
		}
		return nil
	})
}

// alarmBucket has one key for each member and kind of alarm.
const alarmBucket = "alarm"

// alarms returns the kinds of alarm that are raised in a database.
func alarms(tx *bolt.Tx) (kinds []pb.AlarmType) {
	bucket := tx.Bucket([]byte(alarmBucket))
	if bucket == nil {
		return nil
	}
	cursor := bucket.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		var alarm pb.AlarmMember
		if proto.Unmarshal(key, &alarm) == nil && !slices.Contains(kinds, alarm.Alarm) {
			kinds = append(kinds, alarm.Alarm)
		}
	}
	return kinds
}

// clearAlarms edits a restored database. Its alarms name members that are gone, and would stop all writes.
func clearAlarms(database string) error {
	db, err := bolt.Open(database, 0o600, &bolt.Options{NoFreelistSync: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if err := tx.DeleteBucket([]byte(alarmBucket)); err != nil {
			return err
		}
		_, err := tx.CreateBucket([]byte(alarmBucket))
		return err
	})
	return errors.Join(err, db.Close())
}
