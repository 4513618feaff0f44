// Package raftlog reads from a member's files what etcd's API does not tell: whose data they are, and which members
// Raft itself counts as voters. It reads a few bytes of the log, never the keys.
package raftlog

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/encoding/protowire"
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
	return f.Host.Run(ctx, "dd", "if="+file, "bs=1", fmt.Sprint("skip=", offset), fmt.Sprint("count=", length))
}

// MemberID returns the member that wrote the log, or zero if the log is too damaged to say.
func (f Files) MemberID(ctx context.Context) (uint64, error) {
	segments, _, err := f.numbered(ctx, f.WALDir, ".wal")
	if len(segments) == 0 {
		return 0, host.UnlessAbsent(err)
	}
	const headLength = 128
	head, err := f.readAt(ctx, segments[len(segments)-1], 0, headLength)
	if _, failed := errors.AsType[*host.ExitError](err); err != nil && !failed {
		return 0, err
	}
	return memberIn(head), nil
}

// memberIn reads the second record of a segment; the first is a checksum.
func memberIn(head []byte) uint64 {
	const dataField = 3
	_, rest := nextRecord(head)
	record, _ := nextRecord(rest)
	var metadata pb.Metadata
	if proto.Unmarshal(bytesField(record, dataField), &metadata) != nil {
		return 0
	}
	return metadata.GetNodeID()
}

// nextRecord takes a frame off the log: a word that holds a length and a padding, and then both.
func nextRecord(log []byte) (record, rest []byte) {
	word, n := protowire.ConsumeFixed64(log)
	if n < 0 {
		return nil, nil
	}
	log = log[n:]
	length, padding := word&(1<<56-1), word>>56&7
	if length+padding > uint64(len(log)) {
		return nil, nil
	}
	return log[:length], log[length+padding:]
}

// bytesField unwraps the envelopes whose generated types only the etcd server's module has.
func bytesField(message []byte, field protowire.Number) []byte {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			return nil
		}
		if number == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return slices.Clip(value)
		}
		message = message[n:]
	}
	return nil
}
