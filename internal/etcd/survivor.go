package etcd

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Survivor is a member that gives a snapshot without a quorum.
type Survivor struct {
	// Endpoint has no password, since etcd logs nobody in without a quorum. A client certificate still counts.
	Endpoint Endpoint
	Status   *clientv3.StatusResponse
}

// ProbeSurvivor fails for a member that needs a password, and for one that was started without a quorum: such a
// member does not answer on its client port.
func ProbeSurvivor(ctx context.Context, e Endpoint) (Survivor, error) {
	e.Username, e.Password, e.Fallbacks = "", "", nil
	c, err := Open(e)
	if err != nil {
		return Survivor{}, err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	status, err := c.Status(ctx, e.URL)
	if err != nil {
		return Survivor{}, err
	}
	// Older releases tell anyone their status, so only a snapshot shows whether one is allowed.
	stream, err := pb.NewMaintenanceClient(c.conn).Snapshot(ctx, &pb.SnapshotRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	return Survivor{Endpoint: e, Status: status}, err
}

// Corrupt reports whether a status shows the CORRUPT alarm. A status lists the alarms of all members.
func Corrupt(status *clientv3.StatusResponse) bool {
	return slices.Contains(Alarms(status), pb.AlarmType_CORRUPT.String())
}
