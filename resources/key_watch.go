package resources

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// watch returns the step that waits for a key. Once it has succeeded the group
// plans nothing more, or each new observation would wait for another change.
func (k *Keys) watch(key *Key) change.Change {
	goal := "change"
	if key.HasValue {
		goal = "be " + showValue(key.Value, key.Sensitive)
	}
	return change.Change{
		Kind: change.Wait, Subject: key.name(),
		Summary: fmt.Sprintf("wait up to %s for %s to %s", key.Timeout, key.name(), goal),
		Do: func(ctx context.Context) error {
			limited, cancel := context.WithTimeout(ctx, key.Timeout)
			defer cancel()
			var start *keyspace.Entry
			err := k.Connection.Await(key.Timeout).Await(limited, key.Key, func(now keyspace.Entry) bool {
				if start == nil {
					start = &now
				}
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
