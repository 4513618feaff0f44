package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
	"github.com/etcdform/etcdform/internal/spec"
)

// keyStep is a key that needs its action, and the revision that showed it.
type keyStep struct {
	*Key
	revision int64
	diff     string
	// adjoins is as in keyspace.Write.
	adjoins bool
}

func keysOf(steps []keyStep) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, step := range steps {
			if !yield(step.name(), step.revision) {
				return
			}
		}
	}
}

// keyCommit takes one batch of steps, and returns the error of each.
type keyCommit func(context.Context, *keyspace.Store, []keyStep) []error

// schedule adds a change for each step. The first change of a batch to run commits
// the whole batch, and the others report their part of the outcome.
func (k *Keys) schedule(plan *change.Plan, steps []keyStep, limits keyspace.Limits, commit keyCommit) {
	// A full database takes deletes, but not in a transaction with a put.
	var deletes, puts []keyStep
	for _, step := range steps {
		switch step.Action {
		case spec.KeyWatch:
			plan.Add(step.Address, "", k.watch(step.Key))
		case spec.KeyDelete:
			deletes = append(deletes, step)
		default:
			puts = append(puts, step)
		}
	}
	store := k.Connection.Await(k.timeout())
	batches := append(keyspace.Batches(deletes, limits, keyStep.size), keyspace.Batches(puts, limits, keyStep.size)...)
	for n, batch := range batches {
		var once sync.Once
		var errs []error
		lane := "keys " + strconv.Itoa(n%keyspace.InFlight)
		for i, step := range batch {
			plan.Add(step.Address, lane, k.change(step, func(ctx context.Context) error {
				once.Do(func() {
					for _, sent := range batch {
						k.unreported.Store(sent.Address, sent)
					}
					errs = commit(ctx, store, batch)
				})
				return errs[i]
			}))
		}
	}
}

func (k *Keys) change(step keyStep, outcome func(context.Context) error) change.Change {
	return change.Change{
		Kind: step.kind(), Subject: step.name(),
		Summary: step.summary(),
		Diff:    step.diff,
		Keys:    keysOf([]keyStep{step}),
		Do: func(ctx context.Context) error {
			err := outcome(ctx)
			if change.ClassOf(err) != change.Outdated {
				k.unreported.Delete(step.Address)
			}
			return err
		},
	}
}

func commitKeys(ctx context.Context, c *connect.Connection, store *keyspace.Store, steps []keyStep) []error {
	writes := make([]keyspace.Write, len(steps))
	for i, step := range steps {
		writes[i] = keyspace.Write{Key: step.Key.Key, Revision: step.revision, Adjoins: step.adjoins, Delete: !step.sets()}
		if step.sets() {
			writes[i].Value, writes[i].TTL = step.Value, leaseSeconds(step.TTL)
		}
	}
	errs := store.Commit(ctx, writes)
	for i, err := range errs {
		if err != nil && change.ClassOf(err) != change.Outdated {
			errs[i] = c.Explain(steps[i].summary(), err)
		}
	}
	return errs
}

// planUnobserved plans for a server that does not serve yet.
func (k *Keys) planUnobserved(plan *change.Plan, keys []*Key) {
	steps := make([]keyStep, len(keys))
	for i, key := range keys {
		steps[i] = keyStep{Key: key, diff: key.diff(keyspace.Entry{}, 0)}
		if k.Connection.AwaitsLogin() {
			plan.NoteUnobserved(key.Address, "the key cannot be read until its user or its certificate is ready, and may turn out to need no change")
		}
	}
	k.schedule(plan, steps, k.Connection.Await(0).Limits(), k.readAndCommit)
}

// readAndCommit takes steps that were planned before the server ran. The server may
// have started with data.
func (k *Keys) readAndCommit(ctx context.Context, store *keyspace.Store, steps []keyStep) []error {
	keys := make([]*Key, len(steps))
	for i, step := range steps {
		keys[i] = step.Key
	}
	findings, err := k.read(ctx, store, keys)
	errs := make([]error, len(steps))
	var needed []keyStep
	var positions []int
	for i, found := range findings {
		switch {
		case err != nil:
			errs[i] = k.Connection.ExplainRead(err)
		case found.differs:
			needed, positions = append(needed, keyStep{Key: keys[i], revision: found.revision}), append(positions, i)
		default:
			errs[i] = found.err
		}
	}
	for i, err := range commitKeys(ctx, k.Connection, store, needed) {
		errs[positions[i]] = err
	}
	return errs
}

// watch returns the step that waits for a key. Once it has succeeded the group
// plans nothing more, or each new observation would wait for another change.
func (k *Keys) watch(key *Key) change.Change {
	goal := "change"
	if key.HasValue {
		goal = "be " + showValue(key.Value, key.Sensitive, summaryValueBytes)
	}
	return change.Change{
		Kind: change.Wait, Subject: key.name(),
		Summary: fmt.Sprintf("wait up to %s for %s to %s", key.Timeout, key.name(), goal),
		Do: func(ctx context.Context) error {
			limited, cancel := context.WithTimeout(ctx, key.Timeout)
			defer cancel()
			var start *keyspace.Entry
			err := k.Connection.Await(key.Timeout).Await(limited, key.Key, func(now keyspace.Entry) bool {
				start = cmp.Or(start, &now)
				change.Report(ctx, change.Progress{Text: fmt.Sprintf("waiting for %s to %s", key.name(), goal)})
				if key.HasValue {
					return key.valueIs(now)
				}
				return now.Revision != start.Revision
			})
			switch {
			case err == nil:
				k.watched.Store(true)
				return nil
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case errors.As(err, new(*connect.UnreachableError)):
				return fmt.Errorf("timed out after %s waiting for %s to %s: %w", key.Timeout, key.name(), goal, err)
			case limited.Err() != nil:
				return fmt.Errorf("timed out after %s waiting for %s at %s to %s; check what should write it, or raise timeout",
					key.Timeout, key.name(), k.Connection.URLs(), goal)
			}
			return k.Connection.Explain("watch "+key.name(), err)
		},
	}
}
