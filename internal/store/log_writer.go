package store

import (
	"context"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
)

const (
	// flushPeriod leaves half of the ten seconds that may be lost for the upload.
	flushPeriod = 5 * time.Second
	// A segment is uploaded early at flushSize. Beyond fullSize, as while the store is down, the changes wait in etcd's history.
	flushSize, fullSize = 2 << 20, 8 << 20
	// changeOverhead is the memory of a change, beside its key and value.
	changeOverhead = 200
)

// A LogWriter gathers revisions, and uploads them in order. It is safe for concurrent use.
type LogWriter struct {
	cluster string
	current func() *spec.Store
	hurry   chan struct{}

	mu        sync.Mutex
	clusterID string
	// waiting are the revisions that are not stored yet, and size is their memory.
	waiting []snapshot.Revision
	size    int
	stored  int64
}

// NewLogWriter takes a function for the store's settings, since its credentials and recipients may change.
func NewLogWriter(cluster string, current func() *spec.Store) *LogWriter {
	return &LogWriter{cluster: cluster, current: current, hurry: make(chan struct{}, 1)}
}

func sizeOf(revisions []snapshot.Revision) (size int) {
	for _, r := range revisions {
		for _, c := range r.Changes {
			size += len(c.Key) + len(c.Value) + changeOverhead
		}
	}
	return size
}

// Restart says that the store has a cluster's revisions up to the given revision. Call Flush first.
func (w *LogWriter) Restart(clusterID string, revision int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clusterID, w.stored = clusterID, revision
}

// Add takes the revisions that follow the last.
func (w *LogWriter) Add(revisions []snapshot.Revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, revisions...)
	w.size += sizeOf(revisions)
	if w.size >= flushSize {
		w.Hurry()
	}
}

// Full reports whether to Flush before the next Add.
func (w *LogWriter) Full() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.size >= fullSize
}

// Stored returns the last revision that is in the store.
func (w *LogWriter) Stored() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stored
}

// Hurry has the next upload begin now.
func (w *LogWriter) Hurry() {
	select {
	case w.hurry <- struct{}{}:
	default:
	}
}

// Flush waits a while for all revisions to be stored, and reports whether they are.
func (w *LogWriter) Flush(ctx context.Context) bool {
	w.Hurry()
	return change.PollOften(ctx, 2*flushPeriod, func() (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.waiting) == 0, nil
	}) == nil
}

// Run uploads until ctx ends, and reports how each upload went.
func (w *LogWriter) Run(ctx context.Context, report func(error)) {
	var log Log
	defer func() { log.Close() }()
	ticker := time.NewTicker(flushPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-w.hurry:
		}
		w.mu.Lock()
		clusterID, revisions := w.clusterID, w.waiting
		w.mu.Unlock()
		if len(revisions) == 0 {
			continue
		}
		var err error
		if log == (Log{}) {
			log, err = OpenLog(ctx, w.current(), w.cluster)
		}
		if err == nil {
			err = log.Put(ctx, clusterID, revisions, w.current().Recipients)
		}
		if ctx.Err() != nil {
			return
		}
		report(err)
		if err == nil {
			w.drop(revisions)
			continue
		}
		log.Close()
		log = Log{}
		_ = change.Sleep(ctx, flushPeriod/2) // the select notices the end
	}
}

func (w *LogWriter) drop(stored []snapshot.Revision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stored, w.size = stored[len(stored)-1].Number, w.size-sizeOf(stored)
	// A copy frees the values of the stored revisions.
	w.waiting = append([]snapshot.Revision(nil), w.waiting[len(stored):]...)
}
