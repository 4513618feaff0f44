package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// An arrival is one answer of a watch, which has whole revisions.
type arrival struct {
	response *pb.WatchResponse
	at       time.Time
	size     int64
	err      error
}

// queueSize bounds the bytes of the answers that wait. One answer from the history may have a thousand revisions.
const queueSize = 2 << 20

// stream hands the revisions after r.position to the writer.
func (r *Recorder) stream(ctx context.Context, c *etcd.Client) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, began, err := currentRevision(ctx, c)
	if err != nil {
		return err
	}
	// A watch that starts at the very revision of a compaction lacks its deletions on older releases. So it starts one earlier.
	receive, err := c.WatchAll(ctx, r.position)
	if err != nil {
		return err
	}
	// The queue lets the leases of many revisions be asked for at once.
	arrivals, room := make(chan arrival, 256), semaphore.NewWeighted(queueSize)
	go func() {
		defer close(arrivals)
		for a := (arrival{}); a.err == nil; {
			a.response, a.err = receive()
			a.at = time.Now().UTC().Truncate(time.Millisecond)
			a.size = int64(min(proto.Size(a.response), queueSize))
			if room.Acquire(ctx, a.size) != nil {
				return
			}
			select {
			case arrivals <- a:
			case <-ctx.Done():
				return
			}
		}
	}()
	ttls := leaseTTLs{}
	for first := range arrivals {
		b := batch{last: r.position, history: began.Revision}
		ended := b.add(first)
		for more := len(arrivals); more > 0 && ended == nil; more-- {
			ended = b.add(<-arrivals)
		}
		if err := ttls.fill(ctx, c, b.revisions); err != nil {
			return err
		}
		r.Writer.Add(b.revisions)
		r.position = b.last
		room.Release(b.size)
		if gap, is := errors.AsType[gapError](ended); is {
			r.Events.Gap(r.position)
			r.position, r.compacted = 0, int64(gap)
			return errStartOver
		} else if ended != nil {
			return ended
		} else if r.Writer.Full() {
			// The revisions that wait in the connection would get a wrong time, so it is ended.
			return errFull
		}
	}
	return context.Cause(ctx)
}

var errFull = errors.New("the writer is full")

// A gapError is the first revision that the cluster still has.
type gapError int64

func (e gapError) Error() string { return fmt.Sprintf("the history begins at revision %d", int64(e)) }

// A batch is revisions that follow one another.
type batch struct {
	revisions []snapshot.Revision
	// last is the last revision so far, and history the cluster's revision when the watch began.
	last, history int64
	// size is the sum of the arrivals' sizes.
	size int64
}

// add returns why the watch has ended, if it has.
func (b *batch) add(a arrival) error {
	b.size += a.size
	switch {
	case a.err != nil:
		return a.err
	case a.response.CompactRevision != 0:
		return gapError(a.response.CompactRevision)
	case a.response.Canceled:
		return errors.New("etcd ended the watch: " + a.response.CancelReason)
	}
	earlier := b.last
	for _, event := range a.response.Events {
		switch number := event.Kv.ModRevision; {
		case number <= earlier:
			continue
		case number > b.last+1:
			return gapError(number)
		case number == b.last+1:
			late := number <= b.history || number < a.response.Header.Revision
			b.revisions = append(b.revisions, snapshot.Revision{Number: number, Time: a.at, Late: late})
			b.last = number
		}
		changes := &b.revisions[len(b.revisions)-1].Changes
		*changes = append(*changes, snapshot.KeyChange{
			Key: event.Kv.Key, Value: event.Kv.Value, Deleted: event.Type == mvccpb.Event_DELETE, Lease: event.Kv.Lease,
		})
	}
	return nil
}

// leaseTTLs remembers the TTLs by lease, since an event has only the ID.
type leaseTTLs map[int64]int64

func (known leaseTTLs) fill(ctx context.Context, c *etcd.Client, revisions []snapshot.Revision) error {
	if len(known) > 10_000 {
		clear(known)
	}
	var unknown []int64
	for _, r := range revisions {
		for _, change := range r.Changes {
			if _, has := known[change.Lease]; !has && change.Lease != 0 {
				unknown = append(unknown, change.Lease)
			}
		}
	}
	slices.Sort(unknown)
	unknown = slices.Compact(unknown)
	ttls := make([]int64, len(unknown))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i, id := range unknown {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
			defer cancel()
			lease, err := c.TimeToLive(ctx, clientv3.LeaseID(id))
			if err == nil {
				ttls[i] = lease.GrantedTTL
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, id := range unknown {
		known[id] = ttls[i]
	}
	for _, r := range revisions {
		for i, change := range r.Changes {
			r.Changes[i].TTL = known[change.Lease]
		}
	}
	return nil
}
