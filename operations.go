package etcdform

import (
	"context"
	"os"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/scratch"
)

// ApplyOptions narrows [Config.Plan] and [Config.Apply].
type ApplyOptions struct {
	// Targets are the addresses to work on. None means all.
	Targets []string
	// Refound names what may start on empty data although it has served before.
	Refound []string
	// Prune also removes [Result.Orphans], less their data directories, and the
	// members of a cluster that etcdform did not create. It cannot go with Targets.
	Prune bool
	// Confirmed agrees to what Apply would otherwise refuse with [Result.Questions].
	// Plan assumes it.
	Confirmed bool

	_ struct{}
}

// DestroyOptions narrows [Config.PlanDestroy] and [Config.Destroy].
type DestroyOptions struct {
	// Targets are the addresses to remove, and nothing that they depend on. None means all.
	Targets []string
	// DeleteData also deletes data directories, which cannot be undone.
	DeleteData bool

	_ struct{}
}

// Validate checks what [Load] leaves open, which is that the targets exist and
// that the resources can be put in an order. It touches no host.
func (c *Config) Validate(o ApplyOptions) error {
	run, err := c.open(request{ApplyOptions: o})
	if err != nil {
		return c.secrets.error(err)
	}
	run.Close()
	return nil
}

// Plan returns what [Config.Apply] would do. It takes no lock, and writes nothing
// to any host.
func (c *Config) Plan(ctx context.Context, o ApplyOptions) (*Result, error) {
	o.Confirmed = true
	return c.operate(ctx, request{name: "plan", ApplyOptions: o}, func(ctx context.Context, op operation) (*engine.Result, error) {
		if err := op.run.CheckFits(); err != nil {
			return nil, err
		}
		return op.graph.Plan(ctx, op.listen), nil
	})
}

// Apply makes the hosts match the configuration. When ctx is cancelled it starts
// no further change; the next Apply finishes the work.
func (c *Config) Apply(ctx context.Context, o ApplyOptions) (*Result, error) {
	return c.operate(ctx, request{name: "apply", locks: true, ApplyOptions: o}, func(ctx context.Context, op operation) (*engine.Result, error) {
		scratch.Sweep(os.TempDir())
		if op.run.ReadOnly() {
			return op.graph.Apply(ctx, op.listen), nil
		}
		if err := op.run.CheckFits(); err != nil {
			return nil, err
		}
		return op.record(ctx, op.graph.Apply(ctx, op.listen), config.Ending{})
	})
}

// PlanDestroy returns what [Config.Destroy] would do, and writes nothing to any
// host.
func (c *Config) PlanDestroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	r := request{name: "plan destroy", destroying: true, ApplyOptions: ApplyOptions{Targets: o.Targets}}
	return c.operate(ctx, r, func(ctx context.Context, op operation) (*engine.Result, error) {
		return op.graph.PlanDestroy(ctx, o.DeleteData, op.listen), nil
	})
}

// Destroy removes what the configuration declares, without asking.
func (c *Config) Destroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	r := request{name: "destroy", locks: true, destroying: true, ApplyOptions: ApplyOptions{Targets: o.Targets}}
	return c.operate(ctx, r, func(ctx context.Context, op operation) (*engine.Result, error) {
		return op.record(ctx, op.graph.Destroy(ctx, o.DeleteData, op.listen), config.Ending{Destroyed: true, DataDeleted: o.DeleteData})
	})
}
