package resources

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// schedule adds one change for all the steps.
func (p *Prefix) schedule(plan *change.Plan, steps []keyStep, unreported *change.Change) {
	described := *unreported
	if described.Summary == "" {
		described = p.describe(steps)
	}
	if described.Summary == "" {
		return
	}
	step := described
	step.Do = func(ctx context.Context) error {
		err := p.write(ctx, steps)
		*unreported = change.Change{}
		if change.ClassOf(err) == change.Outdated {
			*unreported = described
		}
		return err
	}
	plan.Add(p.Address, "", step)
}

// write sends no further batch after a failure. It goes on past a key that another
// client wrote, so that one busy key does not hold up the rest.
func (p *Prefix) write(ctx context.Context, steps []keyStep) error {
	store := p.Connection.Await(p.Timeout)
	var (
		mu               sync.Mutex
		written          int
		failed, outdated error
		group            errgroup.Group
	)
	group.SetLimit(keyspace.InFlight)
	for _, batch := range keyspace.Batches(steps, store.Limits(), keyStep.size) {
		mu.Lock()
		failed = cmp.Or(failed, context.Cause(ctx))
		stop := failed != nil
		mu.Unlock()
		if stop {
			break
		}
		group.Go(func() error {
			errs := commitKeys(ctx, p.Connection, store, batch)
			mu.Lock()
			defer mu.Unlock()
			for i, err := range errs {
				switch {
				case err == nil:
					written++
				case change.ClassOf(err) != change.Outdated:
					failed = cmp.Or(failed, err)
				case outdated == nil:
					outdated = change.Errorf(change.Outdated, "%s: %w", batch[i].name(), err)
				}
			}
			change.Report(ctx, change.Progress{Text: fmt.Sprintf("%d of %d keys", written, len(steps))})
			return nil
		})
	}
	_ = group.Wait() // Errors are kept above.
	if failed != nil && written > 0 {
		return fmt.Errorf("after %d of %d keys: %w", written, len(steps), failed)
	}
	return cmp.Or(failed, outdated)
}

// prefixDiffKeys is how many keys the diff of one change names. It keeps the size
// of a plan independent of the number of keys.
const prefixDiffKeys = 1000

// describe returns a change, without Do, for steps that all set or all delete.
// Deleted values are not shown: another client wrote them, and they may be secret.
func (p *Prefix) describe(steps []keyStep) change.Change {
	under := Key{Key: p.Prefix}
	switch len(steps) {
	case 0:
		return change.Change{}
	case 1:
		return change.Change{Kind: steps[0].kind(), Subject: under.name(), Summary: steps[0].summary(), Diff: steps[0].diff, Keys: keysOf(steps)}
	}
	var diff strings.Builder
	for _, step := range steps[:min(len(steps), prefixDiffKeys)] {
		if step.sets() {
			diff.WriteString(" " + step.name() + "\n" + step.diff)
		} else {
			diff.WriteString("-" + step.name() + "\n")
		}
	}
	if more := len(steps) - prefixDiffKeys; more > 0 {
		fmt.Fprintf(&diff, " (and %d more, not listed)\n", more)
	}
	summary := fmt.Sprintf("%s %d keys under %s", steps[0].Action, len(steps), under.name())
	return change.Change{Kind: steps[0].kind(), Subject: under.name(), Summary: summary, Diff: diff.String(), Keys: keysOf(steps)}
}

// prefixKeyDiff is a key's diff without file headers, and for an entry whose TTL
// was not read.
func prefixKeyDiff(key *Key, found keyspace.Entry) string {
	leased := found.Leased
	found.Leased = false
	diff := key.diff(found, 0)
	if strings.HasPrefix(diff, "--- ") {
		_, hunks, _ := strings.Cut(diff, "\n@@ ")
		diff = "@@ " + hunks
	}
	if leased {
		diff += "-ttl\n"
	}
	return diff
}
