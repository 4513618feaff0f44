package engine

import (
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
)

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
