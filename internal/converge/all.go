package converge

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
)

// An Item is something on a host that can be compared with its desired state.
type Item interface {
	Plan(ctx context.Context, h host.Host) ([]change.Change, error)
}

// All observes the items at once, so that a distant host costs one round trip,
// and returns their changes in the order given.
func All(ctx context.Context, h host.Host, items ...Item) ([]change.Change, error) {
	changes, err := parallel.TryMap(items, func(item Item) ([]change.Change, error) { return item.Plan(ctx, h) })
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
