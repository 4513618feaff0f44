// Package storage reads etcd's data files for package etcdform: it turns a snapshot into a member's data, and a member's
// data into a snapshot. It links parts of the etcd server, so a program that restores no snapshot can leave it out.
package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/coreos/go-semver/semver"
	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// New returns the value for etcdform.Options.Storage.
func New() snapshot.Storage { return files{} }

type files struct{}

// Open checks a snapshot against its own checksum, and reads what a restore
// must know of it.
func (f files) Open(path string) (snapshot.File, error) {
	if err := verify(path); err != nil {
		return snapshot.File{}, err
	}
	return f.Inspect(path)
}

// Inspect reads the database, and the note beside it.
func (files) Inspect(path string) (snapshot.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return snapshot.File{}, err
	}
	s := snapshot.File{Path: path, Size: info.Size(), Time: info.ModTime()}
	lastWrite, err := inspect(&s)
	if err != nil {
		return s, fmt.Errorf("%s is not a snapshot of etcd: %w", path, err)
	}
	var note snapshot.Note
	if text, err := os.ReadFile(path + snapshot.NoteSuffix); err == nil && json.Unmarshal(text, &note) == nil {
		s.Annotate(note)
	}
	s.Unpack = func(dir string, m snapshot.Target) error { return unpack(path, lastWrite, dir, m) }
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

// inspect returns the revision of the last write that has not been compacted away.
func inspect(s *snapshot.File) (lastWrite int64, err error) {
	defer survivePanic(debug.SetPanicOnFault(true), &err)
	err = view(s.Path, func(tx *bolt.Tx) error {
		keys := tx.Bucket([]byte("key"))
		if keys == nil {
			return errors.New("it has no keyspace")
		}
		last, _ := keys.Cursor().Last()
		lastWrite = snapshot.MainRevision(last)
		s.Compacted = snapshot.MainRevision(value(tx, "meta", snapshot.CompactionKey))
		s.Revision = max(1, lastWrite, s.Compacted)
		s.Alarms, s.Keys, s.Members = alarms(tx), countKeys(keys), members(tx)
		for _, stored := range [][]byte{value(tx, "cluster", "clusterVersion"), value(tx, "meta", "storageVersion")} {
			// 3.0 stands in while a cluster has not agreed on a version.
			v, err := semver.NewVersion(string(stored))
			if err == nil && (v.Major > 3 || v.Minor > 0) && s.Minor.LessThan(*v) {
				s.Minor = *v
			}
		}
		return nil
	})
	return lastWrite, err
}

// countKeys leaves out deleted keys. It holds a hash of each name, a small part of what etcd's index takes.
func countKeys(revisions *bolt.Bucket) int64 {
	live, seed, cursor := map[uint64]struct{}{}, maphash.MakeSeed(), revisions.Cursor()
	for revision, entry := cursor.First(); revision != nil; revision, entry = cursor.Next() {
		// The name is the first field, and a restore leaves an entry without one.
		_, _, tag := protowire.ConsumeTag(entry)
		name, _ := protowire.ConsumeBytes(entry[max(0, tag):])
		if mvcc.IsTombstone(revision) {
			delete(live, maphash.Bytes(seed, name))
		} else if len(name) > 0 {
			live[maphash.Bytes(seed, name)] = struct{}{}
		}
	}
	return int64(len(live))
}

func members(tx *bolt.Tx) (all []snapshot.Member) {
	bucket := tx.Bucket([]byte("members"))
	if bucket == nil {
		return nil
	}
	cursor := bucket.Cursor()
	for id, entry := cursor.First(); id != nil; id, entry = cursor.Next() {
		var listed etcd.ListedMember
		if json.Unmarshal(entry, &listed) == nil {
			all = append(all, snapshot.Member{ID: listed.ID, Name: listed.Label()})
		}
	}
	slices.SortFunc(all, func(a, b snapshot.Member) int { return strings.Compare(a.Name, b.Name) })
	return all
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
