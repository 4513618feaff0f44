// Package snapshot describes snapshot files. The code that reads them is in package storage, because it links the etcd
// server.
package snapshot

import (
	"cmp"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// File is a snapshot that has been verified.
type File struct {
	Path string
	// Minor is the version of its data, or zero if it does not say.
	Minor semver.Version
	// Server is the etcd that it was taken from, if that was recorded.
	Server   *semver.Version
	Revision int64
	// Alarms were raised when it was saved.
	Alarms []pb.AlarmType
	// Unpack writes a member's data directory on this machine, without the alarms.
	Unpack func(dir string, m Target) error
}

// Target is who a restored data directory belongs to.
type Target struct {
	Name, PeerURL, Founders, Token string
	// Bump is added to the revision.
	Bump uint64
}

// NoteSuffix turns a snapshot's path into that of its SnapshotNote.
const NoteSuffix = ".json"

// Note is what a snapshot does not say of itself.
type Note struct {
	Format      int       `json:"format"`
	EtcdVersion string    `json:"etcd_version"`
	Cluster     string    `json:"cluster"`
	Time        time.Time `json:"time"`
}

// Storage reads and writes etcd's data files.
type Storage interface {
	// Open verifies a snapshot.
	Open(path string) (File, error)
	// Rebuild turns a copy of a member's database into a snapshot, in place, with the last segments of its log.
	Rebuild(database string, log []string) (Rebuilt, error)
}

// Rebuilt is what a member's files say of the member.
type Rebuilt struct {
	Position
	Corrupt bool
	// LogError is why some writes that are only in the log may be missing, or nil.
	LogError error
}

// Position decides whose data is saved when there is no quorum.
type Position struct {
	// Voter is false for a learner, and for a member that was removed.
	Voter bool
	// Committed is the last Raft index that the member knows to be agreed, and Last the last that its data holds.
	Committed, Last uint64
}

func (s Position) Compare(other Position) int {
	switch {
	case s.Voter && !other.Voter:
		return 1
	case !s.Voter && other.Voter:
		return -1
	}
	return cmp.Or(cmp.Compare(s.Committed, other.Committed), cmp.Compare(s.Last, other.Last))
}
