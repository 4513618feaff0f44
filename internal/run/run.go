// Package run carries out one operation on a loaded configuration. It owns the hosts, the locks and the record, and
// builds the resources that the engine works on.
package run

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/applied"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/prune"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/review"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/site"
)

// Options are what one run adds to the files.
type Options struct {
	// Root keeps this machine's paths under a directory.
	Root, CacheDir string
	Builtin        *release.Builtin
	// RecordDir is empty for .etcdform beside the files.
	RecordDir, Workspace string
	// LockTimeout is how long to wait for the locks of other runs. Waiting is told of each wait.
	LockTimeout time.Duration
	Waiting     func(locked error)
	Listen      engine.Listener
	Logger      *slog.Logger

	// Targets limits the run to these addresses and what they depend on.
	Targets []string
	// Cluster chooses the cluster of a command. It may be empty where the files have only one.
	Cluster string
	// RecreateEmpty names the members and clusters that may start empty although they have run before.
	RecreateEmpty []string
	// Prune also removes what the files no longer declare.
	Prune   bool
	Consent change.Consent
	// NoDisruption leaves waiting what would take a member away or change the membership.
	NoDisruption bool

	// Refused has the hosts that are not to be tried, by address, and why.
	Refused map[string]error
	// Unattended is nil unless the run is one of watch.
	Unattended *Unattended
	// Shown, if set, is filled by a preview. Approved limits a run to such a plan, and PlanFile to a saved one.
	Shown, Approved *review.Plan
	PlanFile        string
	// Hide removes secrets from the text of those plans.
	Hide func(string) string
}

// An Outcome is how an operation ended.
type Outcome struct {
	// Result is nil if the operation failed before it observed anything.
	Result *engine.Result
	// Orphans are the addresses of the blocks that only a run with Prune would remove.
	Orphans     []string
	Unreachable []Unreachable
	// Withheld are the changes that an unattended run left waiting.
	Withheld []change.Change
}

// Execute runs an operation.
func Execute(ctx context.Context, files *config.Config, o Options, op Operation) (ended Outcome, err error) {
	r, err := open(files, o, op)
	if err != nil {
		return ended, err
	}
	defer r.close()
	// What a killed run has left there holds every key.
	scratch.Sweep(os.TempDir())
	if op.writes {
		if ctx, err = r.lockRecord(ctx); err != nil {
			return ended, err
		}
	}
	if err := r.readRecord(ctx); err != nil {
		return ended, err
	}
	graph, err := r.build()
	if err != nil {
		return ended, err
	}
	r.addGates(graph.Nodes())
	if op.writes {
		if ctx, err = r.lockHosts(ctx); err != nil {
			return ended, err
		}
	}
	if !r.options.Prune {
		ended.Orphans = r.orphans.Removed
	}
	if err := r.checkRecordFits(); err != nil {
		return ended, err
	}
	if op.marks {
		if err := r.keepMark(ctx, graph); err != nil {
			ended.Unreachable = r.unreachable()
			return ended, err
		}
	}
	result := op.walk(ctx, graph, o.Listen)
	if op.preview && o.Shown != nil {
		*o.Shown = r.reviewer.shown(result)
	}
	if op.writes && !result.Refused {
		err = r.writeRecord(ctx, result)
	}
	if op.writes && op.deletesData {
		r.removeMarks(ctx, result)
	}
	ended.Result, ended.Unreachable, ended.Withheld = result, r.unreachable(), r.reviewer.withheld()
	return ended, err
}

// Validate checks the targets, and that the resources can be put in an order. It touches no host and no record.
func Validate(files *config.Config, o Options) error {
	r, err := open(files, o, Apply())
	if err != nil {
		return err
	}
	defer r.close()
	_, err = r.build()
	return err
}

// A run is the state of one operation.
type run struct {
	files   *config.Config
	options Options
	op      Operation
	// covers holds for the blocks that the run works on, and needs also for the clusters that it only connects to.
	covers, needs func(*config.Block) bool
	// lockDeadline ends the wait for all locks together.
	lockDeadline time.Time

	backend  record.Backend
	recorded *record.Record
	place    prune.Place
	orphans  prune.Orphans
	// mark is what the record is to say of the last apply.
	mark applied.Mark
	// lockLost reports whether another run has taken the record's lock.
	lockLost func() bool

	reviewer reviewer
	hosts    site.Hosts
	servers  []server
	// cleanups run in reverse order.
	cleanups []func()
	closing  sync.Mutex
}

// open checks the options, and connects to nothing.
func open(files *config.Config, o Options, op Operation) (r *run, err error) {
	if files.Options.Partial && !op.factsOnly {
		return nil, change.Refuse("the configuration was loaded with Options.ObserveOnly, which allows no operation that plans or changes a cluster")
	}
	if o.PlanFile != "" {
		if o, err = withSavedPlan(files, o); err != nil {
			return nil, err
		}
	}
	r = &run{files: files, options: o, op: op, recorded: &record.Record{}, lockDeadline: time.Now().Add(o.LockTimeout)}
	if o.Approved != nil {
		// The plan's own questions were asked when it was shown.
		r.options.Consent, r.reviewer = true, reviewer{approval: review.Approve(*o.Approved), saved: o.PlanFile != ""}
	}
	if o.Prune && len(o.Targets) > 0 {
		return nil, change.Refuse(hint.Prune + " cannot go with " + hint.Target + ": what to remove follows from all of the files")
	}
	if r.needs, err = files.Target(o.Targets, true); err != nil {
		return nil, err
	}
	// What a target depends on is not removed with it.
	if r.covers, err = files.Target(o.Targets, !op.destroys); err != nil {
		return nil, err
	}
	for _, name := range o.RecreateEmpty {
		if !slices.ContainsFunc(files.Services, func(s *config.Service) bool { return s.Named(name) }) &&
			!slices.ContainsFunc(files.Clusters, func(c *config.Cluster) bool { return c.Named(name) }) {
			return nil, change.Refuse(hint.RecreateEmpty+" %s: the files have no service or cluster of that name", name)
		}
	}
	return r, nil
}

func (r *run) onClose(f func()) {
	r.closing.Lock()
	defer r.closing.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// close gives up the record's lock last, because the next holder will want the hosts' locks too.
func (r *run) close() {
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
}
