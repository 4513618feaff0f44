package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
)

const (
	// maxOutdated bounds how often in a row a node is observed again because the
	// world moved. Each pause is outdatedPause longer than the one before.
	maxOutdated   = 8
	outdatedPause = 25 * time.Millisecond
)

// A nodeRun is the state of a node during one walk. Other nodes read it only
// after ended is closed.
type nodeRun struct {
	run       *run
	resource  change.Resource
	blocks    []*blockRun
	byAddress map[string]*blockRun
	ended     chan struct{}
	obstacles obstacles

	// sound is the check's plan, if that had no problem.
	sound *change.Plan
	// outdated counts the plans in a row that the world has overtaken.
	outdated int

	// mu guards what follows, and blocks, while lanes run.
	mu sync.Mutex
	// stale says that this node, or one before it, acted or failed, so that
	// what later nodes saw in the check may no longer hold.
	stale       bool
	disruptions int
	repeats     map[repeat]int
	// failedShared holds the failed attempts that this node has been told of.
	failedShared []*attempt
}

func newNodeRun(r *run, node *Node) *nodeRun {
	n := &nodeRun{
		run:       r,
		resource:  node.Resource,
		blocks:    make([]*blockRun, len(node.Blocks)),
		byAddress: make(map[string]*blockRun, len(node.Blocks)),
		ended:     make(chan struct{}),
		obstacles: obstacles{},
		repeats:   map[repeat]int{},
	}
	for i := range node.Blocks {
		n.blocks[i] = &blockRun{Block: &node.Blocks[i]}
		n.byAddress[node.Blocks[i].Address] = n.blocks[i]
	}
	return n
}

func (n *nodeRun) first(matches func(*blockRun) bool) *blockRun {
	for _, b := range n.blocks {
		if matches(b) {
			return b
		}
	}
	return nil
}

// check plans the node and records the changes without making them.
func (n *nodeRun) check(ctx context.Context) {
	plan := n.observe(ctx)
	if plan == nil {
		return
	}
	if len(plan.Problems) == 0 {
		n.sound = plan
	}
	for _, c := range plan.Changes {
		if b := n.byAddress[c.Address]; b.runnable() {
			n.record(b, c)
		}
	}
}

func (n *nodeRun) record(b *blockRun, c change.Change) {
	if c.Summary == "" {
		return
	}
	step := Step{Kind: c.Kind, Subject: c.Subject, Summary: c.Summary, Diff: c.Diff, shared: c.Shared}
	step.Irreversible = c.Irreversible || c.Kind.Irreversible()
	if c.Disrupts {
		n.disruptions++
		step.Disruption = n.disruptions
	}
	b.steps = append(b.steps, step)
}

func (n *nodeRun) refused() bool {
	return n.first(func(b *blockRun) bool { return change.ClassOf(b.problem) == change.Refused }) != nil
}

func (n *nodeRun) hasSteps() bool {
	return n.first(func(b *blockRun) bool { return len(b.steps) > 0 }) != nil
}

// abandon turns a check into the outcome of a run that made no change.
func (n *nodeRun) abandon() {
	reason := change.Errorf(change.Skipped, "the run stopped before its first change")
	for _, b := range n.blocks {
		if len(b.steps) > 0 {
			b.steps, b.stopped = nil, reason
		}
	}
}

func (n *nodeRun) announce() {
	for _, b := range n.blocks {
		n.run.events.send(Event{Kind: BlockEnded, Address: b.Address, Host: b.Host, Status: b.status(), Err: b.err()})
	}
}

// observe plans the node and takes in the notes and problems. It returns nil
// when no block is left to plan for.
func (n *nodeRun) observe(ctx context.Context) *change.Plan {
	for {
		b := n.first((*blockRun).runnable)
		if b == nil {
			return nil
		}
		var plan change.Plan
		if ctx.Err() == nil {
			plan = n.ask(ctx, b)
		}
		// What was seen through a cancelled context cannot be trusted.
		if ctx.Err() != nil {
			n.interrupt()
			return nil
		}
		if !slices.ContainsFunc(plan.Problems, isOutdated) || n.outdated >= maxOutdated {
			n.adopt(&plan)
			return &plan
		}
		n.pauseOutdated(ctx)
	}
}

func isOutdated(p change.Problem) bool { return change.ClassOf(p.Err) == change.Outdated }

func (n *nodeRun) pauseOutdated(ctx context.Context) {
	n.outdated++
	// The observation that follows notices a cancellation.
	_ = change.Sleep(ctx, time.Duration(n.outdated)*outdatedPause)
}

// ask gets a plan from the resource, showing its progress under b.
func (n *nodeRun) ask(ctx context.Context, b *blockRun) (plan change.Plan) {
	err := n.run.events.step(ctx, b.Block, change.Change{}, func(ctx context.Context) error {
		plan = n.run.observe(n.resource, ctx)
		for _, c := range plan.Changes {
			if n.byAddress[c.Address] == nil {
				return fmt.Errorf("internal error (a bug in etcdform): change %q is for the unknown block %q", c.Summary, c.Address)
			}
		}
		return nil
	})
	if err != nil {
		return change.Plan{Problems: []change.Problem{{Err: err}}}
	}
	return plan
}

// adopt replaces what earlier plans said, except for their lasting remarks. A
// problem that names no block of the node is one for all of them.
func (n *nodeRun) adopt(plan *change.Plan) {
	var general error
	for _, p := range plan.Problems {
		if n.byAddress[p.Address] == nil {
			general = combine(general, giveUpIfOutdated(p.Err))
		}
	}
	for _, b := range n.blocks {
		b.notes = slices.DeleteFunc(b.notes, func(note change.Note) bool { return note.Kind != change.Remark || note.Provisional })
		if b.runnable() {
			b.problem = general
		}
	}
	for _, p := range plan.Problems {
		if b := n.byAddress[p.Address]; b != nil && (b.runnable() || change.ClassOf(p.Err) == change.Refused) {
			b.problem = combine(b.problem, giveUpIfOutdated(p.Err))
		}
	}
	for _, note := range plan.Notes {
		if b := cmp.Or(n.byAddress[note.Address], n.blocks[0]); !slices.Contains(b.notes, note) {
			b.notes = append(b.notes, note)
		}
	}
}

// giveUpIfOutdated turns an Outdated error that has used up its bound into a failure
// that retries may still cure.
func giveUpIfOutdated(err error) error {
	if change.ClassOf(err) != change.Outdated {
		return err
	}
	return change.Errorf(change.Held, "%w (still so after observing again %d times)", err, maxOutdated)
}

// interrupt ends the blocks whose state is not known to be final.
func (n *nodeRun) interrupt() {
	reason := interrupted()
	for _, b := range n.blocks {
		if b.runnable() {
			b.stopped = reason
		}
	}
}

func interrupted() error { return change.Interrupted.Errorf(change.Skipped, "the run was interrupted") }

// A blockRun is the state of a block during one walk.
type blockRun struct {
	*Block
	steps []Step
	notes []change.Note
	// problem is what the latest plan said, and a new plan replaces it.
	problem error
	// stopped is why the block's changes ended early. Only a retry clears it.
	stopped error
	// action is the summary of the change that stopped the block.
	action string
	// changeFailed keeps the node's changes that replan from running.
	changeFailed bool
	// finished blocks take nothing from later plans but notes.
	finished bool
	retried  int
}

func (b *blockRun) runnable() bool { return !b.finished && b.stopped == nil }

func (b *blockRun) err() error { return combine(b.stopped, b.problem) }

func (b *blockRun) status() Status {
	err := b.err()
	if err == nil {
		if len(b.steps) > 0 {
			return Changed
		}
		return Unchanged
	}
	switch class := change.ClassOf(err); {
	case class == change.Waiting:
		return Waiting
	case class == change.Skipped:
		return Skipped
	case class == change.Failed && b.IgnoreFailure:
		return Ignored
	}
	return Failed
}

func (b *blockRun) outcome() Outcome {
	o := Outcome{Address: b.Address, Host: b.Host, Status: b.status(), Steps: b.steps, Notes: b.notes, Err: b.err()}
	if errors.Is(o.Err, b.stopped) {
		o.Action = b.action
	}
	return o
}

func (b *blockRun) mayRetry() bool {
	err := b.err()
	if b.finished || err == nil || b.retried >= b.Retries {
		return false
	}
	class := change.ClassOf(err)
	return class == change.Failed || class == change.Held || class == change.Waiting
}

// gravity ranks errors, so that a block never ends better than the worst of
// them, and ignore_failure cannot hide one that it does not cover.
func gravity(err error) int {
	return slices.Index(
		[]change.Class{change.Waiting, change.Skipped, change.Failed, change.Outdated, change.Held, change.Refused},
		change.ClassOf(err))
}

// combine returns an error of the graver class. It tells of both if both are
// failures.
func combine(a, b error) error {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	worse, milder := a, b
	if gravity(b) > gravity(a) {
		worse, milder = b, a
	}
	if class := change.ClassOf(milder); class == change.Waiting || class == change.Skipped || a.Error() == b.Error() {
		return worse
	}
	return change.CodeOf(worse).Errorf(change.ClassOf(worse), "%w\n%w", a, b)
}
