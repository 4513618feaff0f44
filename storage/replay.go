package storage

import (
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3alarm"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/protobuf/proto"
)

// replay applies log entries with etcd's own code, so that a write that a permission or an alarm refused is refused
// again. It leaves out changes of membership, since a restore replaces that.
func replay(database string, entries []*raftpb.Entry) error {
	quiet := zap.NewNop()
	store := backend.NewDefaultBackend(quiet, database)
	cluster := membership.NewCluster(quiet)
	// The lessor comes first: opening the keys attaches them to their leases.
	lessor := lease.NewLessor(quiet, store, cluster, lease.LessorConfig{})
	keys := mvcc.NewStore(quiet, store, lessor, mvcc.StoreConfig{})
	raised, err := v3alarm.NewAlarmStore(quiet, schema.NewAlarmBackend(quiet, store))
	if err != nil {
		return err
	}
	noTokens, err := auth.NewTokenProvider(quiet, "", nil, 0)
	if err != nil {
		return err
	}
	applier := apply.NewUberApplier(apply.ApplierOptions{
		Logger: quiet, Backend: store, KV: keys, Lessor: lessor, AlarmStore: raised, Cluster: cluster, RaftStatus: noRaft{},
		AuthStore:            auth.NewAuthStore(quiet, schema.NewAuthBackend(quiet, store), noTokens, bcrypt.DefaultCost),
		QuotaBackendBytesCfg: -1, WarningApplyDuration: time.Hour,
	})
	for _, entry := range entries {
		if request := dataRequest(entry); request != nil {
			applier.Apply(&apply.InternalRaftRequestWrapper{InternalRaftRequest: request}, membership.ApplyBoth)
		}
	}
	// Not deferred: after a panic these would wait for ever for a lock.
	lessor.Stop()
	if err := keys.Close(); err != nil {
		return err
	}
	return store.Close()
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

func (noRaft) MemberID() types.ID     { return 0 }
func (noRaft) Leader() types.ID       { return 0 }
func (noRaft) CommittedIndex() uint64 { return 0 }
func (noRaft) AppliedIndex() uint64   { return 0 }
func (noRaft) Term() uint64           { return 0 }
