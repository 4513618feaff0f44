package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const manifestFormat = 1

// A Manifest describes one backup. It is uploaded last, and only for a snapshot that has been proven. It is never
// encrypted, so that a machine without the private key can list and prune.
type Manifest struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Cluster is a name. ClusterID is etcd's, in hexadecimal, and is new after each restore.
	Cluster     string    `json:"cluster"`
	ClusterID   string    `json:"cluster_id"`
	Time        time.Time `json:"time"`
	EtcdVersion string    `json:"etcd_version"`
	Revision    int64     `json:"revision"`
	Keys        int64     `json:"keys"`
	// Hash is etcd's hash of the keys, from the restored snapshot.
	Hash uint32 `json:"hash"`
	// Source is the member that gave the snapshot, and Witness the one whose hash agreed.
	Source  string   `json:"source"`
	Witness string   `json:"witness"`
	Alarms  []string `json:"alarms,omitempty"`
	// Size is that of the snapshot itself, before compression.
	Size       int64    `json:"size"`
	Recipients []string `json:"recipients,omitempty"`
	Data       Part     `json:"data"`
	CAs        Part     `json:"cas,omitzero"`
}

// A Part is an object of a backup, as it is stored. Its name follows from the backup's ID.
type Part struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Suspect reports whether the data may be damaged although it restores.
func (m Manifest) Suspect() bool { return slices.Contains(m.Alarms, pb.AlarmType_CORRUPT.String()) }

func readManifest(from io.Reader, id string) (m Manifest, unusable, err error) {
	text, err := io.ReadAll(io.LimitReader(from, 1<<20))
	if err != nil {
		return m, nil, err
	}
	switch err := json.Unmarshal(text, &m); {
	case m.Format > manifestFormat:
		return Manifest{}, fmt.Errorf("%w: its manifest is in format %d", ErrNewer, m.Format), nil
	case err != nil || m.Format < 1 || m.ID != id || m.Time.IsZero() || m.Data.SHA256 == "":
		return Manifest{}, errors.New("its manifest is damaged"), nil
	}
	return m, nil, nil
}

// ErrNewer is the fault of a backup that must be left untouched.
var ErrNewer = errors.New("only a newer etcdform reads it")

// The names of a backup's objects are its ID and one of these.
const (
	manifestSuffix  = ".json"
	plainSuffix     = ".db.zst"
	encryptedSuffix = ".db.zst.age"
	casSuffix       = ".ca.tar.age"
)

const idStamp = "20060102T150405Z"

var objectName = regexp.MustCompile(`^(\d{8}T\d{6}Z-[a-z2-7]{6})(\.json|\.db\.zst|\.db\.zst\.age|\.ca\.tar\.age)$`)

// NewID sorts by time, and differs between two runs in one second.
func NewID(now time.Time) string {
	return now.UTC().Format(idStamp) + "-" + strings.ToLower(rand.Text()[:6])
}
