package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
)

// converge takes the node to its end, starting from what the check saw.
func (n *nodeRun) converge(ctx context.Context, checked *nodeRun) {
	for i := range n.blocks {
		n.blocks[i].notes = checked.blocks[i].notes
	}
	plan := checked.sound
	if plan == nil || n.stale || checked.stale {
		plan = n.observe(ctx)
	}
	for {
		for plan != nil && newPass(n).perform(ctx, plan.Changes) {
			plan = n.observe(ctx)
		}
		if !n.awaitRetry(ctx) {
			return
		}
		plan = n.observe(ctx)
	}
}

// awaitRetry reports whether any block is to be tried again. If so it waits for
// the longest of their delays and finishes the others, but for those skipped
// within the node, whose obstacle the retry may remove.
func (n *nodeRun) awaitRetry(ctx context.Context) bool {
	first := n.first((*blockRun).mayRetry)
	if first == nil || ctx.Err() != nil {
		return false
	}
	var delay time.Duration
	for _, b := range n.blocks {
		if b.mayRetry() {
			delay = max(delay, b.RetryDelay)
		}
	}
	summary := fmt.Sprintf("pause before retry %d of %d", first.retried+1, first.Retries)
	pause := change.Change{Kind: change.Wait, Subject: "retry", Summary: summary}
	err := n.run.events.step(ctx, first.Block, pause, func(ctx context.Context) error {
		change.Report(ctx, change.Progress{Text: first.err().Error()})
		return change.Sleep(ctx, delay)
	})
	if err != nil {
		return false
	}
	n.outdated = 0
	for _, b := range n.blocks {
		switch {
		case b.mayRetry():
			b.retried++
		case b.finished || b.status() != Skipped:
			b.finished = true
			continue
		}
		b.problem, b.stopped, b.action, b.changeFailed = nil, nil, "", false
	}
	return true
}

const (
	// maxLanes bounds the changes of one node that run at once.
	maxLanes = 32
	// maxRepeats is how often one change that replans is made before it is plain
	// that it does not have its effect.
	maxRepeats = 4
)

type repeat struct {
	address, subject string
	kind             change.Kind
}

// A pass makes the changes of one plan.
type pass struct {
	*nodeRun
	// known are the failures of shared work from before this pass.
	known []*attempt
	// culprit is a block whose change failed, in this pass or an earlier one.
	culprit *blockRun
	// overtaken and replan each end the pass and call for a new plan.
	overtaken, replan bool
}

func newPass(n *nodeRun) *pass {
	return &pass{nodeRun: n, known: n.failedShared, culprit: n.first(func(b *blockRun) bool { return b.changeFailed })}
}

// perform reports whether the node must be planned again.
func (p *pass) perform(ctx context.Context, changes []change.Change) (again bool) {
	for len(changes) > 0 && !p.overtaken && !p.replan {
		count := 0
		for count < len(changes) && changes[count].Lane != "" && !changes[count].Alone() {
			count++
		}
		if count == 0 {
			p.take(ctx, changes[0])
			count = 1
		} else {
			p.runLanes(ctx, changes[:count])
		}
		changes = changes[count:]
	}
	switch {
	case p.overtaken:
		p.pauseOutdated(ctx)
	case p.replan:
		p.outdated = 0
	}
	return p.overtaken || p.replan
}

func (p *pass) runLanes(ctx context.Context, changes []change.Change) {
	var names []string
	lanes := map[string][]*change.Change{}
	for i, c := range changes {
		if lanes[c.Lane] == nil {
			names = append(names, c.Lane)
		}
		lanes[c.Lane] = append(lanes[c.Lane], &changes[i])
	}
	var group errgroup.Group
	group.SetLimit(maxLanes)
	for _, name := range names {
		group.Go(func() error {
			for _, c := range lanes[name] {
				p.take(ctx, *c)
			}
			return nil
		})
	}
	_ = group.Wait() // Errors are kept by block.
}

func (p *pass) take(ctx context.Context, c change.Change) {
	b := p.byAddress[c.Address]
	if !p.admit(ctx, b, c) {
		return
	}
	do := func() error { return p.run.events.step(ctx, b.Block, c, interruptible(c.Do)) }
	if c.Shared == "" {
		p.finish(b, c, do())
		return
	}
	attempt, own := p.run.shared.do(c.Shared, p.known, do)
	if attempt.err != nil {
		p.mu.Lock()
		p.failedShared = append(p.failedShared, attempt)
		p.mu.Unlock()
	} else if !own {
		c.Summary = ""
	}
	p.finish(b, c, attempt.err)
}

// interruptible keeps a change that was cancelled from being told of as a failure, or as never begun.
func interruptible(do func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := do(ctx)
		if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
			return change.Errorf(change.Skipped,
				"%w during this change, which may be partly made. Run the same command again to finish it", interrupted())
		}
		return err
	}
}

// admit reports whether c may start now, and stops its block if it never may.
func (p *pass) admit(ctx context.Context, b *blockRun, c change.Change) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !b.runnable() || p.overtaken:
	case ctx.Err() != nil:
		b.stopped = interrupted()
	case c.Alone() && p.culprit != nil:
		b.action = c.Summary
		b.stopped = change.Errorf(change.Skipped, "it would disrupt the cluster while %s is not in order", p.culprit.Address)
	default:
		p.stale = true
		return true
	}
	return false
}

// finish takes in the end of a change.
func (p *pass) finish(b *blockRun, c change.Change, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		p.record(b, c)
		if err = p.noteReplan(c); err == nil {
			return
		}
	case change.ClassOf(err) == change.Outdated && p.outdated < maxOutdated:
		p.overtaken = true
		return
	}
	if b.stopped == nil {
		b.action = c.Summary
	}
	b.stopped, b.changeFailed = combine(b.stopped, giveUpIfOutdated(err)), true
	p.culprit = cmp.Or(p.culprit, b)
}

func (p *pass) noteReplan(c change.Change) error {
	if !c.Alone() {
		return nil
	}
	p.replan = true
	key := repeat{c.Address, c.Subject, c.Kind}
	p.repeats[key]++
	if p.repeats[key] >= maxRepeats {
		return fmt.Errorf("it does not converge: this was done %d times; check for something else that changes the same thing", p.repeats[key])
	}
	return nil
}

// sharedWork holds the latest attempt at each change that blocks share.
type sharedWork struct {
	mu       sync.Mutex
	attempts map[string]*attempt
}

// An attempt's err may be read once ended is closed.
type attempt struct {
	ended chan struct{}
	err   error
}

// do runs work, or waits for the attempt that another block has made. An attempt
// that the caller already knows to have failed does not count, or a retry could
// never succeed.
func (s *sharedWork) do(id string, knownToFail []*attempt, work func() error) (a *attempt, own bool) {
	s.mu.Lock()
	a = s.attempts[id]
	if a != nil && !slices.Contains(knownToFail, a) {
		s.mu.Unlock()
		<-a.ended
		return a, false
	}
	if s.attempts == nil {
		s.attempts = map[string]*attempt{}
	}
	a = &attempt{ended: make(chan struct{})}
	s.attempts[id] = a
	s.mu.Unlock()

	defer close(a.ended)
	a.err = work()
	return a, true
}
