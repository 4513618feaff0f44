package engine

import (
	"context"
	"fmt"
	"time"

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
