// Package snapshot describes snapshot files. The code that reads them is in package storage, because it links the etcd
// server.
package snapshot

import (
	"cmp"
	"fmt"
	"iter"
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
	// Compacted is the revision of the last compaction, or 0.
	Compacted  int64
	Keys, Size int64
	// Members are those of its cluster.
	Members []Member
	// Cluster is a name, and ClusterID is in hexadecimal. Each is empty unless it was recorded.
	Cluster, ClusterID string
	// Time is when it was taken, if Dated. Otherwise it is when the file was last written.
	Time  time.Time
	Dated bool
	// Alarms were raised when it was saved.
	Alarms []pb.AlarmType
	// Unpack writes a member's data directory on this machine, without the alarms.
	Unpack func(dir string, m Target) error
}

// Member is an entry of a snapshot's member list.
type Member struct {
	ID   uint64
	Name string
}

// Target describes the member that a restored data directory belongs to.
type Target struct {
	Name, PeerURL, InitialCluster, Token string
	// Revision is the first revision of the restored data, and is above the snapshot's. Earlier revisions are compacted.
	Revision int64
	// Scratch is for a copy that is only read. It keeps its revision and its history, needs no login, and no lease ends.
	Scratch bool
}

// A Source is a snapshot on this machine that a command has chosen, with what was stored beside it.
type Source struct {
	File
	// ID is empty unless it was listed. Location is where it came from.
	ID, Location string
	// Hash is the hash of the keys when the snapshot was proven, or nil.
	Hash *uint32
	// CAs is an archive that package resources/cluster writes and reads, or nil.
	CAs []byte
	// Survivor is the member whose data it is, if it was taken for a cluster without a quorum.
	Survivor string
	// Replayed counts the revisions from the change log. If there are any, Time is the last revision's, and SnapshotTime the snapshot's.
	Replayed     int64
	SnapshotTime time.Time
	// Warnings are about the choice of this snapshot. The operation that uses the snapshot shows them.
	Warnings []string
}

// Entry is a line of the list of snapshots. What is not known is zero.
type Entry struct {
	ID, Location string
	// Block is the address of its store or its timer.
	Block string
	Time  time.Time
	// Size is as stored.
	Revision, Keys, Size int64
	Version, ClusterID   string
	Proven, Encrypted    bool
	// Fault is why the snapshot is never chosen as the latest, or empty.
	Fault string
}

// NoteSuffix turns a snapshot's path into the path of its Note.
const NoteSuffix = ".json"

// Note is what a snapshot does not say of itself.
type Note struct {
	Format      int       `json:"format"`
	EtcdVersion string    `json:"etcd_version"`
	Cluster     string    `json:"cluster"`
	Time        time.Time `json:"time"`
}

// Annotate adds what was recorded beside the snapshot. The database knows only its minor, and not always that.
func (f *File) Annotate(note Note) {
	f.Cluster = note.Cluster
	if !note.Time.IsZero() {
		f.Time, f.Dated = note.Time, true
	}
	if server, err := semver.NewVersion(note.EtcdVersion); err == nil {
		f.Server = server
		if f.Minor.Major == 0 {
			f.Minor = semver.Version{Major: server.Major, Minor: server.Minor}
		}
	}
}

// Version is etcd's, as exactly as it is known, or empty.
func (f File) Version() string {
	switch {
	case f.Server != nil:
		return f.Server.String()
	case f.Minor.Major != 0:
		return fmt.Sprintf("%d.%d", f.Minor.Major, f.Minor.Minor)
	}
	return ""
}

// Storage reads and writes etcd's data files.
type Storage interface {
	// Open verifies a snapshot.
	Open(path string) (File, error)
	// Inspect is Open for a file whose checksum has been verified.
	Inspect(path string) (File, error)
	// Rebuild turns a copy of a member's database into a snapshot, in place, with the last segments of its log.
	Rebuild(database string, log []string) (Rebuilt, error)
	// Replay applies the revisions that follow a snapshot's, in place, and drops the history. It counts the leases that
	// have keys in the end, and got GuessedTTL.
	Replay(file string, revisions iter.Seq2[Revision, error]) (guessedTTLs int, err error)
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

// Compare puts a voter above any other member, and then the longer log above the shorter.
func (p Position) Compare(other Position) int {
	switch {
	case p.Voter && !other.Voter:
		return 1
	case !p.Voter && other.Voter:
		return -1
	}
	return cmp.Or(cmp.Compare(p.Committed, other.Committed), cmp.Compare(p.Last, other.Last))
}
