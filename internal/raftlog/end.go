package raftlog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/host"
)

// End is the last entry of a log.
type End struct{ Term, Index uint64 }

// Compare is Raft's own rule for an election: the log that is not behind has every write that the other knows as agreed.
func (e End) Compare(other End) int {
	return cmp.Or(cmp.Compare(e.Term, other.Term), cmp.Compare(e.Index, other.Index))
}

// End transfers the newest segment that has an entry, up to 64 MB. The member may run.
func (f Files) End(ctx context.Context) (End, error) {
	segments, _, err := f.numbered(ctx, f.WALDir, ".wal")
	if err != nil {
		return End{}, err
	}
	for _, segment := range slices.Backward(segments) {
		if end, err := f.endOf(ctx, segment); err != nil || end != (End{}) {
			return end, err
		}
	}
	return End{}, errors.New("its log has no entry")
}

func (f Files) endOf(ctx context.Context, segment string) (end End, err error) {
	const blockSize, wordSize = 4 << 20, 8
	var unread []byte
	for i := 0; ; i++ {
		block, err := host.ReadBlocks(ctx, f.Host, segment, blockSize, int64(i), 1)
		if err != nil {
			return end, err
		}
		unread = append(unread, block...)
		for len(unread) >= wordSize {
			record, rest := nextRecord(unread)
			if rest == nil {
				break
			} else if len(record) == 0 {
				// The rest is the space that etcd has reserved.
				return end, nil
			}
			end, unread = end.after(record), rest
		}
		if len(block) < blockSize {
			return end, nil
		}
	}
}

// after returns the end of the log after one more record. An entry replaces all entries from its index on, and a
// snapshot from the leader replaces all entries before its index.
func (e End) after(record []byte) End {
	const typeField, dataField, entryType, snapshotType = 1, 3, 2, 5
	switch data := bytesField(record, dataField); varintField(record, typeField) {
	case entryType:
		var entry raftpb.Entry
		if proto.Unmarshal(data, &entry) == nil {
			return End{entry.GetTerm(), entry.GetIndex()}
		}
	case snapshotType:
		const indexField, termField = 1, 2
		if index := varintField(data, indexField); index > e.Index {
			return End{varintField(data, termField), index}
		}
	}
	return e
}
