package converge

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// An Item is something on a host that can be compared with what is wanted.
type Item interface {
	Plan(ctx context.Context, h host.Host) ([]change.Change, error)
}

// All looks at the items at once, so that a distant host costs one round trip,
// and returns their changes in the order given.
func All(ctx context.Context, h host.Host, items ...Item) ([]change.Change, error) {
	changes := make([][]change.Change, len(items))
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() (err error) {
			changes[i], err = item.Plan(ctx, h)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(changes...), err
}

// Apply makes the items match at once, as a part of a larger change.
func Apply(ctx context.Context, h host.Host, items ...Item) error {
	changes, err := All(ctx, h, items...)
	if err != nil {
		return err
	}
	return change.Run(ctx, changes)
}
