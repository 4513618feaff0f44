// Package watch keeps clusters well with nobody watching. Its tasks run side by side, each as a series of ordinary runs:
// one converges and defragments, one checks, and each store has one that pushes and one that records.
package watch

import (
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/resources/backup"
)

// Options say what a watch may do.
type Options struct {
	Interval time.Duration
	// Listen is empty for no port.
	Listen    string
	Allow     []change.Kind
	Confirmed bool
	// Load reads the files again.
	Load func() (*Files, error)
	// Tools are needed only for a store with an interval, and NoTools says why there are none.
	Tools   backup.Tools
	NoTools error
	Version string
}

// disruptive are the kinds of change that need Options.Allow.
var disruptive = []change.Kind{
	change.Restart, change.Stop, change.Uninstall, change.MoveData, change.TakeOver, change.Drain, change.AddLearner, change.Join, change.Promote,
	change.RemoveMember, change.RotateCA, change.Revoke, change.Downgrade, change.CancelDowngrade, change.EnableAuth, change.DisableAuth,
	change.Defragment, change.Compact,
}

// possible are all the kinds of change that a watch can make.
var possible = slices.Concat(disruptive, run.Harmless, run.Accompanying, []change.Kind{change.DisarmAlarm, change.Upload, change.DeleteBackup})

func names(kinds []change.Kind) (all []string) {
	for _, kind := range kinds {
		all = append(all, string(kind))
	}
	return all
}

func (o Options) check() error {
	for _, kind := range o.Allow {
		if !slices.Contains(possible, kind) {
			return change.Refuse(hint.Allow+": watch makes no change of the kind %q. The kinds that need it are %s",
				kind, strings.Join(names(disruptive), ", "))
		}
	}
	if o.Interval < time.Second {
		return change.Refuse("the interval must be at least 1s, and is %s", o.Interval)
	}
	return nil
}

type watch struct {
	Options
	board  *monitor.Board
	files  atomic.Pointer[Files]
	news   news
	logins logins
	// defrags has the clusters that the last check found due.
	defrags atomic.Pointer[[]string]

	mu sync.Mutex
	// keepers are by the address of a store.
	keepers map[string]*keeper
}

// Run returns nil when ctx ends. Once it has begun, only a failure of its port ends it earlier.
func Run(ctx context.Context, first *Files, o Options) error {
	if err := o.check(); err != nil {
		return err
	} else if err := first.prepare(o); err != nil {
		return err
	}
	w := &watch{Options: o, board: monitor.NewBoard(o.Version, o.Interval, names(possible)), keepers: map[string]*keeper{}}
	w.files.Store(first)
	w.news.byTopic, w.news.keys = map[string][]item{}, map[string][]string{}
	w.logins.base, w.logins.byHost = 2*o.Interval, map[string]*refusal{}
	var listener net.Listener
	attrs := []slog.Attr{slog.Duration("interval", o.Interval)}
	if o.Listen != "" {
		var err error
		if listener, err = net.Listen("tcp", o.Listen); err != nil {
			return change.Refuse("%w. Give an address and a port that are free, such as 127.0.0.1:9379", err)
		}
		attrs = append(attrs, slog.String("page", "http://"+listener.Addr().String()+"/"))
	}
	w.log(ctx, slog.LevelInfo, "watch started", attrs...)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var tasks sync.WaitGroup
	var failure error
	if listener != nil {
		tasks.Go(func() { failure = w.board.Serve(ctx, listener); stop() })
	}
	tasks.Go(func() { w.every(ctx, (&checker{watch: w, task: w.newTask("doctor", "")}).round) })
	w.every(ctx, (&converger{watch: w, task: w.newTask("apply", "")}).round)
	w.keep(ctx, nil)
	tasks.Wait()
	w.log(ctx, slog.LevelInfo, "watch stopped")
	return failure
}

func (w *watch) every(ctx context.Context, round func(context.Context)) {
	ticker := time.NewTicker(w.Interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		round(ctx)
		debug.FreeOSMemory()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (w *watch) log(ctx context.Context, level slog.Level, message string, attrs ...slog.Attr) {
	attrs = slices.DeleteFunc(slices.Clone(attrs), func(a slog.Attr) bool { return a.Value.Equal(slog.StringValue("")) })
	w.files.Load().Options.Logger.LogAttrs(ctx, level, message, attrs...)
}
