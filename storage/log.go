package storage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3alarm"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"
)

// logTail is what a member's log has beyond its database.
type logTail struct {
	// member is the owner's ID, or zero.
	member    uint64
	committed uint64
	// entries follow the database's last entry without a gap. They include the entries past committed, as they would if this
	// member won an election: etcd does not flush its commit index, so acknowledged writes are among them.
	entries []*raftpb.Entry
}

// readLog returns the entries before any damage, also with an error. wal.ReadAll cannot start at any index.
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

// replay applies log entries with etcd's own code, so that a write that a permission or an alarm refused is refused
// again. It leaves out changes of membership, since a restore replaces that.
func replay(database string, entries []*raftpb.Entry) error {
	quiet := zap.NewNop()
	s := openKeyStore(database)
	raised, err := v3alarm.NewAlarmStore(quiet, schema.NewAlarmBackend(quiet, s.backend))
	if err != nil {
		return err
	}
	noTokens, err := auth.NewTokenProvider(quiet, "", nil, 0)
	if err != nil {
		return err
	}
	applier := apply.NewUberApplier(apply.ApplierOptions{
		Logger: quiet, Backend: s.backend, KV: s.keys, Lessor: s.lessor, AlarmStore: raised, Cluster: s.cluster, RaftStatus: noRaft{},
		AuthStore:            auth.NewAuthStore(quiet, schema.NewAuthBackend(quiet, s.backend), noTokens, bcrypt.DefaultCost),
		QuotaBackendBytesCfg: -1, WarningApplyDuration: time.Hour,
	})
	for _, entry := range entries {
		if request := dataRequest(entry); request != nil {
			applier.Apply(&apply.InternalRaftRequestWrapper{InternalRaftRequest: request}, membership.ApplyBoth)
		}
	}
	return s.close()
}

// dataRequest is nil for an entry that changes no key, lease, user or alarm. Only v3 requests have a header.
func dataRequest(entry *raftpb.Entry) *pb.InternalRaftRequest {
	var r pb.InternalRaftRequest
	if entry.GetType() != raftpb.EntryNormal || proto.Unmarshal(entry.Data, &r) != nil || r.Header == nil {
		return nil
	}
	if r.Authenticate != nil || r.ClusterVersionSet != nil || r.ClusterMemberAttrSet != nil || r.DowngradeInfoSet != nil {
		return nil
	}
	return &r
}

// noRaft fills the headers of responses, which nobody reads.
type noRaft struct{}

func (noRaft) MemberID() types.ID { return 0 }

func (noRaft) Leader() types.ID { return 0 }

func (noRaft) CommittedIndex() uint64 { return 0 }

func (noRaft) AppliedIndex() uint64 { return 0 }

func (noRaft) Term() uint64 { return 0 }
