package storage

import (
	"errors"
	"fmt"
	"io"
	"os"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// logTail is what a member's log has beyond its database.
type logTail struct {
	// member is the owner's ID, or zero.
	member    uint64
	committed uint64
	// entries follow the database's last without a gap. They include those past committed, as they would if this
	// member won an election: etcd does not flush its commit index, so acknowledged writes are among them.
	entries []*raftpb.Entry
}

// readLog returns, with any error, all that came before the damage. wal.ReadAll cannot start at any index.
func readLog(segments []string, applied uint64) (log logTail, err error) {
	var files []fileutil.FileReader
	for _, segment := range segments {
		f, err := os.Open(segment)
		if err != nil {
			return log, err
		}
		defer f.Close()
		files = append(files, fileutil.NewFileReader(f))
	}
	decoder := wal.NewDecoder(files...)
	for err == nil {
		var record walpb.Record
		if err = decoder.Decode(&record); err != nil {
			break
		}
		if record.GetType() == wal.CrcType {
			decoder.UpdateCRC(record.GetCrc())
		}
		err = log.add(&record, applied)
	}
	switch {
	case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return log, err
	case log.member == 0:
		return log, errors.New("it is empty or damaged")
	}
	// A last record that is cut short was never acknowledged.
	return log, nil
}

func (l *logTail) add(record *walpb.Record, applied uint64) error {
	switch record.GetType() {
	case wal.MetadataType:
		var metadata pb.Metadata
		err := proto.Unmarshal(record.Data, &metadata)
		l.member = metadata.GetNodeID()
		return err
	case wal.StateType:
		l.committed = wal.MustUnmarshalState(record.Data).GetCommit()
	case wal.EntryType:
		// An entry replaces any earlier one with its index, and all that followed that.
		entry := wal.MustUnmarshalEntry(record.Data)
		next := applied + uint64(len(l.entries)) + 1
		switch index := entry.GetIndex(); {
		case index <= applied:
			l.entries = nil
		case index > next:
			return fmt.Errorf("entries %d to %d are missing", next, index-1)
		default:
			l.entries = append(l.entries[:index-applied-1], entry)
		}
	}
	return nil
}
