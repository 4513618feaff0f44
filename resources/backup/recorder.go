package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/store"
)

// RecorderEvents report what a Recorder does. They are called from several goroutines.
type RecorderEvents interface {
	// NeedsBackup is called again and again until the store has a backup at the revision or later.
	NeedsBackup(revision int64)
	// Gap says that etcd no longer has the revisions that follow the given revision.
	Gap(after int64)
	// Complete says that the store has all changes up to a moment.
	Complete(snapshot.Moment)
	// Claimed says whether this process records, or another.
	Claimed(held bool)
	// Trouble is an error that the Recorder goes on after.
	Trouble(error)
}

// A Recorder hands each revision of a cluster to the change log of one store.
type Recorder struct {
	// Cluster is a name.
	Cluster string
	Spec    func() *spec.Store
	Writer  *store.LogWriter
	Claim   *probe.Claim
	Events  RecorderEvents

	// position is the last revision that Writer has, or zero if the store has yet to be asked for that.
	clusterID, position int64
	// compacted is the earliest revision that the cluster is known to have.
	compacted        int64
	stopped, flushed bool
}

// reconnectTime allows for an election.
const reconnectTime = 5 * time.Second

// Follow records through whichever member serves. It returns when none does, and may then be called again.
func (r *Recorder) Follow(ctx context.Context, endpoints []etcd.Endpoint) error {
	for {
		c, err := etcd.Connect(ctx, endpoints, reconnectTime)
		if err != nil {
			return err
		}
		err = r.followMember(ctx, c)
		r.Writer.Hurry()
		if ctx.Err() != nil {
			// The next holder goes on from what is in the store.
			r.Stop(context.WithoutCancel(ctx))
			r.Claim.Release(ctx, c)
		}
		c.Close()
		if err != nil && !etcd.Transient(err) {
			return errors.New(etcd.Reason(err))
		}
		if err := change.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Stop waits a while, once, for the writer to store all that it has, and reports whether it did.
func (r *Recorder) Stop(ctx context.Context) bool {
	if !r.stopped {
		r.stopped, r.flushed = true, r.Writer.Flush(ctx)
	}
	return r.flushed
}

// errStartOver ends the work with one member, although that member is sound.
var errStartOver = errors.New("start over")

func (r *Recorder) followMember(ctx context.Context, c *etcd.Client) error {
	for {
		held, err := r.Claim.Hold(ctx, c)
		if err != nil {
			return err
		}
		r.Events.Claimed(held)
		if held {
			break
		}
		r.position = 0
		if err := change.Sleep(ctx, probe.ClaimPeriod); err != nil {
			return err
		}
	}
	id, _, err := currentRevision(ctx, c)
	if err != nil {
		return err
	} else if id != r.clusterID {
		r.clusterID, r.position, r.compacted = id, 0, 0
	}
	positioned := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.keepUp(ctx, c, positioned) })
	group.Go(func() error {
		if err := r.findPosition(ctx); err != nil {
			return err
		}
		close(positioned)
		for ctx.Err() == nil {
			if r.Writer.Full() && !r.Writer.Flush(ctx) {
				continue
			}
			if err := r.stream(ctx, c); !errors.Is(err, errFull) {
				return err
			}
		}
		return context.Cause(ctx)
	})
	if err := group.Wait(); !errors.Is(err, errStartOver) {
		return err
	}
	return nil
}

func currentRevision(ctx context.Context, c *etcd.Client) (clusterID int64, now snapshot.Moment, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	asked := time.Now()
	header, err := c.Header(ctx)
	return int64(header.GetClusterId()), snapshot.Moment{Revision: header.GetRevision(), Time: asked}, err
}

// keepUp renews the claim, which also shows that the member serves, and tells how far the store has come.
func (r *Recorder) keepUp(ctx context.Context, c *etcd.Client, positioned <-chan struct{}) error {
	const remembered = 16
	var awaited []snapshot.Moment
	for {
		if err := change.Sleep(ctx, probe.ClaimPeriod); err != nil {
			return err
		}
		if held, err := r.Claim.Hold(ctx, c); err != nil {
			return err
		} else if !held {
			return errStartOver
		}
		id, now, err := currentRevision(ctx, c)
		if err != nil {
			return err
		} else if id != r.clusterID {
			return errStartOver
		}
		select {
		case <-positioned:
		default:
			continue
		}
		awaited = append(awaited[:min(len(awaited), remembered)], now)
		stored := r.Writer.Stored()
		for len(awaited) > 0 && awaited[0].Revision <= stored {
			r.Events.Complete(awaited[0])
			awaited = slices.Delete(awaited, 0, 1)
		}
	}
}

// findPosition waits until the store has a backup that the cluster's history follows on from.
func (r *Recorder) findPosition(ctx context.Context) error {
	for pause := 250 * time.Millisecond; r.position == 0; pause = min(2*pause, reconnectTime) {
		if r.Writer.Flush(ctx) {
			id := fmt.Sprintf("%x", uint64(r.clusterID))
			switch position, err := r.storedEnd(ctx, id); {
			case ctx.Err() != nil:
			case err != nil:
				r.Events.Trouble(err)
			case position == 0:
				r.Events.NeedsBackup(r.compacted)
			default:
				r.position = position
				r.Writer.Restart(id, position)
				return nil
			}
		}
		if err := change.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// storedEnd returns the revision to go on from, or zero. The end of the log comes before a later backup, since the
// cluster may still have the revisions between them.
func (r *Recorder) storedEnd(ctx context.Context, clusterID string) (end int64, err error) {
	s := &Store{Cluster: r.Cluster, Spec: r.Spec()}
	defer s.Close()
	backups, err := s.list(ctx)
	if err != nil {
		return 0, err
	}
	segments, err := s.listLog(ctx)
	for _, span := range store.Spans(backups, segments) {
		if span.ClusterID != clusterID || span.To.Revision < r.compacted {
			continue
		} else if len(span.Segments) > 0 {
			return span.To.Revision, err
		}
		end = max(end, span.To.Revision)
	}
	return end, err
}
