package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdform/etcdform/internal/change"
)

// snapshotStall is how long a snapshot may deliver nothing.
const snapshotStall = time.Minute

// SaveSnapshot streams the member's database to save. The reader fails in place
// of ending unless the digest that etcd appends is right, so a save that writes
// atomically never keeps a damaged snapshot.
func (c *Client) SaveSnapshot(ctx context.Context, save func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(snapshotStall, func() { cancel(errors.New("the snapshot stalled")) })
	defer stall.Stop()
	stream, err := pb.NewMaintenanceClient(c.conn).Snapshot(ctx, &pb.SnapshotRequest{})
	if err != nil {
		return err
	}
	from := &snapshotReader{stream: stream}
	if err := from.receive(); err != nil {
		return err
	}
	count := change.Transfer(ctx, change.Progress{Text: "saving a snapshot", Total: from.size})
	return save(change.Meter{From: &verifier{from: from, sum: sha256.New()}, Count: func(n int) error {
		stall.Reset(snapshotStall)
		return count(n)
	}})
}

// snapshotReader reads the stream itself, since the client library drops the size.
type snapshotReader struct {
	stream pb.Maintenance_SnapshotClient
	unread []byte
	// size includes the digest, and is known from the first message on.
	size int64
}

func (r *snapshotReader) receive() error {
	message, err := r.stream.Recv()
	if err != nil {
		return err
	}
	if r.unread = message.Blob; r.size == 0 {
		r.size = int64(len(message.Blob)) + int64(message.RemainingBytes) + sha256.Size
	}
	return nil
}

func (r *snapshotReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

type verifier struct {
	from io.Reader
	sum  hash.Hash
	// tail is what has been read and may yet turn out to be the digest.
	tail []byte
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	v.tail = append(v.tail, p[:n]...)
	if extra := len(v.tail) - sha256.Size; extra > 0 {
		v.sum.Write(v.tail[:extra])
		v.tail = append(v.tail[:0], v.tail[extra:]...)
	}
	if errors.Is(err, io.EOF) && !bytes.Equal(v.tail, v.sum.Sum(nil)) {
		return n, errors.New("the snapshot is damaged or cut short: it does not match its own checksum")
	}
	return n, err
}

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
