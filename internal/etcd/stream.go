package etcd

import (
	"context"
	"errors"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// WatchAll returns the function that receives the changes to all keys, from a revision on, until ctx ends. Unlike
// clientv3's watch it never connects again, and buffers nothing. It fails when its member loses the leader.
func (c *Client) WatchAll(ctx context.Context, revision int64) (receive func() (*pb.WatchResponse, error), err error) {
	stream, err := pb.NewWatchClient(c.conn).Watch(clientv3.WithRequireLeader(ctx))
	if err != nil {
		return nil, err
	}
	all := &pb.WatchCreateRequest{Key: []byte{0}, RangeEnd: []byte{0}, StartRevision: revision}
	return stream.Recv, unlessEnded(stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: all}}))
}

// unlessEnded leaves it to a stream's Recv to say why the stream has ended.
func unlessEnded(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// GrantID is Grant for a lease with a chosen ID.
func (c *Client) GrantID(ctx context.Context, id, seconds int64) error {
	_, err := pb.NewLeaseClient(c.conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: seconds})
	return err
}

// Renew is KeepAliveOnce without its retries, which have no pause. It reports whether the lease exists.
func (c *Client) Renew(ctx context.Context, id int64) (exists bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewLeaseClient(c.conn).LeaseKeepAlive(ctx)
	if err != nil {
		return false, err
	} else if err := unlessEnded(stream.Send(&pb.LeaseKeepAliveRequest{ID: id})); err != nil {
		return false, err
	}
	renewed, err := stream.Recv()
	return renewed.GetTTL() > 0, err
}
