// Package raftlog reads from a member's files what etcd's API does not tell: whose data they are, how far they
// reach, and which members Raft itself counts as voters. It never reads the database.
package raftlog

import (
	"context"
	"errors"
	"path"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/host"
)

// Files are a member's directories on its host.
type Files struct {
	Host            host.Host
	DataDir, WALDir string
}

// numbered lists the files named NUMBER-INDEX.SUFFIX, which sort oldest first, with the Raft index of each.
func (f Files) numbered(ctx context.Context, dir, suffix string) (paths []string, indexes []uint64, err error) {
	names, err := f.Host.ReadDir(ctx, dir)
	for _, name := range names {
		_, rest, _ := strings.Cut(name, "-")
		digits, ok := strings.CutSuffix(rest, suffix)
		if index, err := strconv.ParseUint(digits, 16, 64); ok && err == nil {
			paths, indexes = append(paths, path.Join(dir, name)), append(indexes, index)
		}
	}
	return paths, indexes, err
}

func (f Files) readAt(ctx context.Context, file string, offset, length int64) ([]byte, error) {
	return host.ReadBlocks(ctx, f.Host, file, 1, offset, length)
}

// IDs returns the member that wrote the log, and its cluster. Both are zero if the log is too damaged to say.
func (f Files) IDs(ctx context.Context) (member, cluster uint64, err error) {
	segments, _, err := f.numbered(ctx, f.WALDir, ".wal")
	if len(segments) == 0 {
		return 0, 0, host.UnlessAbsent(err)
	}
	const headLength = 128
	head, err := f.readAt(ctx, segments[len(segments)-1], 0, headLength)
	if _, failed := errors.AsType[*host.ExitError](err); err != nil && !failed {
		return 0, 0, err
	}
	member, cluster = idsIn(head)
	return member, cluster, nil
}

// idsIn reads the second record of a segment; the first is a checksum.
func idsIn(head []byte) (member, cluster uint64) {
	const dataField = 3
	_, rest := nextRecord(head)
	record, _ := nextRecord(rest)
	var metadata pb.Metadata
	if proto.Unmarshal(bytesField(record, dataField), &metadata) != nil {
		return 0, 0
	}
	return metadata.GetNodeID(), metadata.GetClusterID()
}
