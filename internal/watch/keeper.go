package watch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
)

// A keeper has the tasks of one store. It lasts for as long as the files name the same place.
type keeper struct {
	watch *watch
	block atomic.Pointer[config.Store]
	// cluster is a name.
	cluster string
	// wake makes the push task check whether a backup is due. needed is the revision at which the change log needs a backup.
	wake   chan struct{}
	needed atomic.Int64
	// pushed is when the last push ended, or else when the store was first listed.
	pushed atomic.Pointer[time.Time]

	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

func (k *keeper) spec() *spec.Store { return &k.block.Load().Spec }

func (k *keeper) serves(s *config.Store) bool {
	old := k.block.Load()
	return old.Address == s.Address && old.SharesPlace(s) && old.Spec.Continuous == s.Spec.Continuous
}

// keep gives each of the stores a keeper, and ends all others.
func (w *watch) keep(ctx context.Context, stores []*config.Store) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var ending []*keeper
	for address, k := range w.keepers {
		if !slices.ContainsFunc(stores, k.serves) {
			k.cancel()
			ending = append(ending, k)
			delete(w.keepers, address)
			if ctx.Err() == nil && !slices.ContainsFunc(stores, func(s *config.Store) bool { return s.Address == address }) {
				w.log(ctx, slog.LevelWarn, "a store gets no more backups, since it has left the files or has no interval", slog.String("address", address))
			}
		}
	}
	for _, k := range ending {
		k.tasks.Wait()
	}
	for _, s := range stores {
		if k := w.keepers[s.Address]; k == nil {
			w.keepers[s.Address] = w.startKeeper(ctx, s)
		} else if old := k.block.Swap(s).Spec; old.Interval != s.Spec.Interval || !slices.Equal(old.Recipients, s.Spec.Recipients) {
			k.askAgain()
		}
	}
}

func (w *watch) startKeeper(ctx context.Context, s *config.Store) *keeper {
	k := &keeper{watch: w, cluster: w.files.Load().Config.Cluster(s.Cluster).Spec.Name, wake: make(chan struct{}, 1)}
	k.block.Store(s)
	w.log(ctx, slog.LevelInfo, "a store gets backups", slog.String("address", s.Address),
		slog.Duration("interval", s.Spec.Interval), slog.Bool("continuous", s.Spec.Continuous))
	ctx, k.cancel = context.WithCancel(ctx)
	k.tasks.Go(func() { k.push(ctx) })
	if s.Spec.Continuous {
		k.tasks.Go(func() { k.record(ctx) })
	}
	return k
}

func (k *keeper) askAgain() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// wakeKeepers does not let a store wait out its interval after a restore, or with a damaged backup.
func (w *watch) wakeKeepers(stores []status.Store) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range stores {
		if k := w.keepers[s.Address]; k != nil && (s.Fault == status.BackupMissing || s.Fault == status.BackupDamaged) {
			k.askAgain()
		}
	}
}

// overtaken reports whether a finding is about backups that were listed before a push of this watch had ended.
func (w *watch) overtaken(f status.Finding, listed time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	k := w.keepers[f.Subject]
	if k == nil || !slices.Contains([]status.FindingCode{status.NoBackup, status.StaleBackup, status.DamagedBackup}, f.Code) {
		return false
	}
	pushed := k.pushed.Load()
	return pushed == nil || pushed.After(listed)
}

// options limit a run to the store and its cluster.
func (k *keeper) options(files *Files) run.Options {
	o, block := files.Options, k.block.Load()
	o.Cluster, o.Targets, o.Refused = block.Cluster, []string{block.Address}, k.watch.logins.refused()
	return o
}

func (k *keeper) connected(ctx context.Context, use func([]etcd.Endpoint) error) error {
	files := k.watch.files.Load()
	unreachable, err := run.Connected(ctx, files.Config, k.options(files), use)
	k.watch.logins.note(unreachable)
	return err
}
