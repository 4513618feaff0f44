package watch

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/applied"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/monitor"
	"github.com/etcdform/etcdform/internal/run"
)

// A converger plans without a lock, and applies only if that plan has a change that it may make. The apply plans again
// under the locks, so it does not repeat what another watch has done meanwhile.
type converger struct {
	*watch
	task     task
	follower applied.Follower
	// failed are the changes that were needed when an apply failed, and failure is why. Any other change is tried at once.
	failed        map[monitor.Change]bool
	failure       error
	retry, defrag backoff
}

func (c *converger) round(ctx context.Context) {
	files := c.reload(ctx)
	c.keep(ctx, files.stores)
	outcome, needed, err := c.converge(ctx, files)
	if ctx.Err() != nil {
		return
	}
	outdated := change.CodeOf(err) == change.OutdatedFiles
	c.board.Update(func(s *monitor.State) {
		s.OutdatedFiles = ""
		if outdated {
			s.OutdatedFiles, s.Pending = files.Options.Hide(err.Error()), nil
		}
	})
	if outcome.Result != nil {
		c.tellWarnings(ctx, "apply", outcome)
		c.tellPending(ctx, files, needed, outcome)
	}
	if lockedOut(err) {
		c.log(ctx, slog.LevelDebug, "another run has the locks", slog.String("error", err.Error()))
		return
	}
	c.task.ended(ctx, err)
	if !outdated {
		c.defragment(ctx, files)
	}
}

// converge returns the changes that it may make, and that are still needed.
func (c *converger) converge(ctx context.Context, files *Files) (_ run.Outcome, needed []monitor.Change, _ error) {
	o := files.Options
	o.Unattended = &run.Unattended{Allow: c.Allow, Confirmed: c.Confirmed, Follower: &c.follower, Digest: files.digest}
	plan, err := c.execute(ctx, files, o, run.Apply().Preview())
	if plan.Result == nil {
		return plan, nil, err
	}
	needed = changesOf(plan)
	refused := slices.ContainsFunc(plan.Result.Outcomes, func(o engine.Outcome) bool { return change.ClassOf(o.Err) == change.Refused })
	anyNew := slices.ContainsFunc(needed, func(n monitor.Change) bool { return !c.failed[n] })
	switch {
	case len(needed) == 0 || refused:
		c.failed, c.retry = nil, backoff{}
		return plan, needed, err
	case !anyNew && c.retry.waiting():
		return plan, needed, c.failure
	}
	outcome, err := c.execute(ctx, files, o, run.Apply())
	if outcome.Result == nil {
		return plan, needed, err
	}
	unfinished := map[string]bool{}
	for _, block := range outcome.Result.Outcomes {
		unfinished[block.Address] = block.Status == engine.Failed || block.Status == engine.Skipped || block.Status == engine.Ignored
	}
	needed = slices.DeleteFunc(needed, func(n monitor.Change) bool { return !unfinished[n.Address] })
	c.failed, c.failure = map[monitor.Change]bool{}, err
	for _, n := range needed {
		c.failed[n] = true
	}
	if len(needed) == 0 {
		c.retry = backoff{}
	} else {
		c.retry.fail(2 * c.Interval)
	}
	return outcome, needed, err
}

func changesOf(plan run.Outcome) (changes []monitor.Change) {
	for _, block := range plan.Result.Outcomes {
		for _, step := range block.Steps {
			changes = append(changes, monitor.Change{Address: block.Address, Kind: string(step.Kind), Summary: step.Summary})
		}
	}
	return changes
}

// tellPending reports what is left: changes that failed or were withheld, blocks that wait, and blocks that have left the files.
func (c *converger) tellPending(ctx context.Context, files *Files, failed []monitor.Change, outcome run.Outcome) {
	var waiting []monitor.Change
	for _, w := range outcome.Withheld {
		waiting = append(waiting, monitor.Change{Address: w.Address, Kind: string(w.Kind), Summary: w.Summary})
	}
	for _, block := range outcome.Result.Outcomes {
		if block.Status == engine.Waiting && !errors.As(block.Err, new(*change.Deferral)) {
			waiting = append(waiting, monitor.Change{Address: block.Address, Summary: block.Err.Error()})
		}
	}
	for _, address := range outcome.Orphans {
		waiting = append(waiting, monitor.Change{Address: address, Summary: "it has left the files, and stays until an apply with " + hint.Prune})
	}
	var items []item
	const logged = 20
	for _, w := range waiting[:min(len(waiting), logged)] {
		items = append(items, item{w.Address + w.Summary, slog.LevelWarn, "change waiting", []slog.Attr{
			slog.String("address", w.Address), slog.String("kind", w.Kind), slog.String("change", w.Summary),
		}})
	}
	if advice := c.adviseOn(outcome.Withheld); advice != "" {
		items = append(items, item{advice, slog.LevelWarn, advice, nil})
	}
	c.tell(ctx, "pending", c.news.lasting("pending", items)...)
	pending := slices.Concat(waiting, failed)
	for i := range pending {
		pending[i].Summary = files.Options.Hide(pending[i].Summary)
	}
	c.board.Update(func(s *monitor.State) { s.Pending = pending })
}

func (c *converger) adviseOn(withheld []change.Change) string {
	kinds := slices.DeleteFunc(slices.Clone(disruptive), func(kind change.Kind) bool {
		return !slices.ContainsFunc(withheld, func(w change.Change) bool { return w.Kind == kind })
	})
	switch {
	case len(kinds) == 0:
		return ""
	case slices.ContainsFunc(kinds, func(kind change.Kind) bool { return !slices.Contains(c.Allow, kind) }):
		return "these changes would disrupt: run `" + hint.Apply + "`, or start watch with " + hint.Allow + " " + strings.Join(names(kinds), ",")
	}
	return "the cluster has confirm = true: run `" + hint.Apply + "`, or start watch with " + hint.Yes
}

// defragment goes by the last check, which spares the locks while nothing is due.
func (c *converger) defragment(ctx context.Context, files *Files) {
	due := c.defrags.Swap(nil)
	if due == nil || c.defrag.waiting() {
		return
	}
	for _, address := range *due {
		o := files.Options
		o.Cluster = address
		_, err := c.execute(ctx, files, o, run.DefragIfNeeded(slices.Contains(c.Allow, change.Compact)))
		if lockedOut(err) {
			continue
		}
		c.newTask("defrag", address).ended(ctx, err)
		if err != nil {
			c.defrag.fail(2 * c.Interval)
		} else {
			c.defrag = backoff{}
		}
	}
}
