package etcdform

import (
	"context"
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/run"
)

// ApplyOptions narrows [Config.Plan] and [Config.Apply].
type ApplyOptions struct {
	// Targets are the addresses to work on. None means all.
	Targets []string
	// RecreateEmpty names the clusters and services that may start on empty data although they have run before.
	RecreateEmpty []string
	// Refound is the earlier name of RecreateEmpty, and has the same effect.
	Refound []string
	// Prune also removes [Result.Orphans], less their data directories, and the
	// members of a cluster that etcdform did not create. It cannot go with Targets.
	Prune bool
	// Confirmed agrees to what Apply would otherwise refuse with [Result.Questions].
	// Plan assumes it.
	Confirmed bool
	// Review is a narrower agreement than Confirmed: to the changes that a Plan with the same Review has shown.
	Review *Review
	// PlanFile, an absolute path, limits the run to the changes of a plan from [Config.SavePlan]. It stands for Confirmed,
	// and brings the options that the plan was made with.
	PlanFile string
	// NoDisruption makes only the changes that take no member away and leave the membership alone. Blocks with other
	// changes end as [Waiting].
	NoDisruption bool

	_ struct{}
}

// DestroyOptions narrows [Config.PlanDestroy] and [Config.Destroy].
type DestroyOptions struct {
	// Targets are the addresses to remove, and nothing that they depend on. None means all.
	Targets []string
	// DeleteData also deletes data directories, which cannot be undone.
	DeleteData bool
	// Review limits Destroy to the changes that a PlanDestroy with the same Review has shown.
	Review *Review

	_ struct{}
}

func (c *Config) applyOptions(o ApplyOptions) run.Options {
	options := c.run
	options.Targets, options.RecreateEmpty = o.Targets, slices.Concat(o.RecreateEmpty, o.Refound)
	options.Prune, options.Consent = o.Prune, change.Consent(o.Confirmed)
	options.PlanFile, options.NoDisruption = o.PlanFile, o.NoDisruption
	return options
}

// Validate checks what [Load] leaves open, which is that the targets exist and
// that the resources can be put in an order. It touches no host.
func (c *Config) Validate(o ApplyOptions) error {
	return c.secrets.error(run.Validate(c.loaded, c.applyOptions(o)))
}

// Plan returns what [Config.Apply] would do. It takes no lock, and writes nothing
// to any host.
func (c *Config) Plan(ctx context.Context, o ApplyOptions) (*Result, error) {
	o.Confirmed = true
	return c.apply(ctx, run.Apply().Preview(), o)
}

// Apply makes the hosts match the configuration. When ctx is cancelled it starts
// no further change; the next Apply finishes the work.
func (c *Config) Apply(ctx context.Context, o ApplyOptions) (*Result, error) {
	return c.apply(ctx, run.Apply(), o)
}

func (c *Config) apply(ctx context.Context, op run.Operation, o ApplyOptions) (*Result, error) {
	if err := checkAbsolute("PlanFile", o.PlanFile); err != nil {
		return c.conclude(run.Outcome{}, change.Refuse("%w", err))
	}
	return c.execute(ctx, op, o.Review.bind(op, c.applyOptions(o)))
}

// PlanDestroy returns what [Config.Destroy] would do, and writes nothing to any
// host.
func (c *Config) PlanDestroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	return c.apply(ctx, run.Destroy(o.DeleteData).Preview(), ApplyOptions{Targets: o.Targets, Review: o.Review})
}

// Destroy removes what the configuration declares, without asking.
func (c *Config) Destroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	return c.apply(ctx, run.Destroy(o.DeleteData), ApplyOptions{Targets: o.Targets, Review: o.Review})
}

// execute runs an operation, and converts what leaves the package.
func (c *Config) execute(ctx context.Context, op run.Operation, o run.Options) (*Result, error) {
	log := newOperationLog(ctx, o.Logger, op.Name)
	o.Listen, o.Waiting = c.listener(log), c.lockListener()
	ended, err := run.Execute(ctx, c.loaded, o, op)
	result, err := c.conclude(ended, err)
	log.end(result)
	return result, err
}

func (c *Config) conclude(outcome run.Outcome, err error) (*Result, error) {
	result := &Result{Format: Format, Resources: []Resource{}, Orphans: outcome.Orphans, Unreachable: c.secrets.hosts(outcome.Unreachable)}
	if ended := outcome.Result; ended != nil {
		for _, o := range ended.Outcomes {
			o.Err = outcome.Blame(o.Err)
			result.add(c.secrets.resource(o))
		}
		result.Refused = ended.Refused
		if ended.Refused {
			result.Questions = c.secrets.questions(ended)
		}
		if ended.Interrupted != nil {
			result.Interrupted = true
			err = errors.Join(change.Interrupted.Errorf(change.Failed, "interrupted: %w", ended.Interrupted), err)
		}
	}
	switch {
	case err != nil:
		err = c.secrets.error(err)
		result.Error, result.Code = err.Error(), ErrorCode(err)
	case result.Summary.Failed > 0:
		err = result.failure()
	}
	return result, err
}

// Workspaces returns the workspaces that have a record in the configuration's backend,
// sorted.
func (c *Config) Workspaces(ctx context.Context) (names []string, err error) {
	err = c.withBackend(func(b record.Backend) (err error) {
		names, err = b.Workspaces(ctx)
		return err
	})
	return names, err
}

// Unlock takes the record's lock from the run that holds it under id. That run
// stops before its next change. The lock of a dead run ends by itself.
func (c *Config) Unlock(ctx context.Context, id string) error {
	return c.withBackend(func(b record.Backend) error { return b.Unlock(ctx, c.run.Workspace, id) })
}

func (c *Config) withBackend(use func(record.Backend) error) error {
	backend, err := run.OpenBackend(c.loaded, c.run)
	if err == nil {
		defer backend.Close()
		err = use(backend)
	}
	return c.secrets.error(err)
}
