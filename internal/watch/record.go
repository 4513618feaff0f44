package watch

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
	"github.com/etcdform/etcdform/resources/backup"
)

// record writes the store's change log. The writer outlives each connection, and so stores what it has when the hosts are gone.
func (k *keeper) record(ctx context.Context) {
	address := k.block.Load().Address
	events := &recording{ctx: ctx, keeper: k, address: address, task: k.watch.newTask("change_log", address)}
	events.update(func(l *monitor.Log) { l.Complete.Time = time.Now() })
	defer events.task.forget()
	defer k.watch.board.Update(func(s *monitor.State) { delete(s.Logs, address) })

	writer := store.NewLogWriter(k.cluster, k.spec)
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var uploads sync.WaitGroup
	uploads.Go(func() {
		writer.Run(writing, func(err error) {
			events.uploadsFail.Store(err != nil)
			if err != nil {
				events.Trouble(err)
			}
		})
	})
	recorder := &backup.Recorder{Cluster: k.cluster, Spec: k.spec, Writer: writer, Claim: probe.NewClaim(probe.Recording, k.spec()), Events: events}
	for retry := (backoff{}); change.Sleep(ctx, time.Until(retry.until)) == nil; retry.fail(time.Second) {
		events.Trouble(k.connected(ctx, func(endpoints []etcd.Endpoint) error { return recorder.Follow(ctx, endpoints) }))
		if events.worked.Swap(false) {
			retry = backoff{}
		}
	}
	if !recorder.Stop(writing) {
		k.watch.log(ctx, slog.LevelWarn, "the last changes are not in the change log yet. The next watch takes them from etcd's history",
			slog.String("address", address))
	}
	stop()
	uploads.Wait()
}

// recording implements backup.RecorderEvents.
type recording struct {
	ctx     context.Context
	keeper  *keeper
	address string
	task    task
	// worked is true once a connection has led to a sound log.
	worked, uploadsFail atomic.Bool
}

func (r *recording) update(change func(*monitor.Log)) {
	r.keeper.watch.board.Update(func(s *monitor.State) {
		log := s.Logs[r.address]
		change(&log)
		s.Logs[r.address] = log
	})
}

func (r *recording) NeedsBackup(revision int64) {
	r.keeper.needed.Store(revision)
	r.keeper.askAgain()
}

func (r *recording) Gap(after int64) {
	r.keeper.watch.log(r.ctx, slog.LevelWarn, "the change log has a gap, since etcd has compacted its history. The log goes on from a later backup",
		slog.String("address", r.address), slog.Int64("after_revision", after))
	r.update(func(l *monitor.Log) { l.Gaps++ })
}

func (r *recording) Complete(m snapshot.Moment) {
	r.update(func(l *monitor.Log) { l.Complete, l.StandingBy = m, false })
	r.works()
}

func (r *recording) Claimed(held bool) {
	r.update(func(l *monitor.Log) {
		if l.StandingBy && held {
			l.Complete = snapshot.Moment{Time: time.Now()}
		}
		l.StandingBy = !held
	})
	topic := "standing by " + r.address
	if held {
		r.keeper.watch.tell(r.ctx, topic)
		return
	}
	r.keeper.watch.tell(r.ctx, topic, item{"", slog.LevelInfo, "another watch writes the change log", []slog.Attr{slog.String("address", r.address)}})
	r.works()
}

func (r *recording) works() {
	r.worked.Store(true)
	if !r.uploadsFail.Load() {
		r.task.ended(r.ctx, nil)
	}
}

func (r *recording) Trouble(err error) { r.task.ended(r.ctx, err) }
