package etcdform

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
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

	destroying bool
}

// DestroyOptions narrows [Config.PlanDestroy] and [Config.Destroy].
type DestroyOptions struct {
	// Targets are the addresses to remove, and nothing that they depend on. None means all.
	Targets []string
	// DeleteData also deletes data directories, which cannot be undone.
	DeleteData bool
}

// Validate checks what [Load] leaves open, which is that the targets exist and
// that the resources can be put in an order. It touches no host.
func (c *Config) Validate(o ApplyOptions) error {
	run, err := c.open(o, nil)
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
	return c.operate(ctx, o, "", func(ctx context.Context, run *config.Run, g *engine.Graph) (*engine.Result, error) {
		if err := run.CheckFits(); err != nil {
			return nil, err
		}
		return g.Plan(ctx, c.listener()), nil
	})
}

// Apply makes the hosts match the configuration. When ctx is cancelled it starts
// no further change; the next Apply finishes the work.
func (c *Config) Apply(ctx context.Context, o ApplyOptions) (*Result, error) {
	return c.operate(ctx, o, "apply", func(ctx context.Context, run *config.Run, g *engine.Graph) (*engine.Result, error) {
		if run.ReadOnly() {
			return g.Apply(ctx, c.listener()), nil
		}
		if err := run.CheckFits(); err != nil {
			return nil, err
		}
		return finish(ctx, run, g.Apply(ctx, c.listener()), config.Ending{})
	})
}

// PlanDestroy returns what [Config.Destroy] would do, and writes nothing to any
// host.
func (c *Config) PlanDestroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	return c.operate(ctx, ApplyOptions{Targets: o.Targets, destroying: true}, "", func(ctx context.Context, _ *config.Run, g *engine.Graph) (*engine.Result, error) {
		return g.PlanDestroy(ctx, o.DeleteData, c.listener()), nil
	})
}

// Destroy removes what the configuration declares, without asking.
func (c *Config) Destroy(ctx context.Context, o DestroyOptions) (*Result, error) {
	return c.operate(ctx, ApplyOptions{Targets: o.Targets, destroying: true}, "destroy", func(ctx context.Context, run *config.Run, g *engine.Graph) (*engine.Result, error) {
		return finish(ctx, run, g.Destroy(ctx, o.DeleteData, c.listener()), config.Ending{Destroyed: true, DataDeleted: o.DeleteData})
	})
}

func (c *Config) open(o ApplyOptions, task *config.Task) (*config.Run, error) {
	if o.Prune && len(o.Targets) > 0 {
		return nil, errors.New("--prune cannot go with --target: what to remove follows from all of the files")
	}
	options := c.run
	options.Destroying = o.destroying
	options.Prune, options.Consent, options.Waiting = o.Prune, change.Consent(o.Confirmed), c.lockListener()
	options.Targets, options.Refound, options.Task = o.Targets, o.Refound, task
	run, err := c.loaded.Open(options)
	if err != nil {
		return nil, err
	}
	// A cycle is a mistake in the files, to be found before any lock is taken.
	if _, err := order(run); err != nil {
		run.Close()
		return nil, err
	}
	return run, nil
}

func order(run *config.Run) (*engine.Graph, error) {
	graph, err := engine.NewGraph(run.Nodes())
	if err != nil {
		return nil, &config.Error{Text: "Error: " + err.Error()}
	}
	return graph, nil
}

type work func(context.Context, *config.Run, *engine.Graph) (*engine.Result, error)

// operate takes the locks in the name of lockFor, or none if that is empty.
func (c *Config) operate(ctx context.Context, o ApplyOptions, lockFor string, do work) (*Result, error) {
	run, err := c.open(o, config.TaskOf(ctx))
	if err != nil {
		return c.conclude(nil, err)
	}
	defer run.Close()
	if lockFor == "" || run.ReadOnly() {
		err = run.Recall(ctx)
	} else {
		ctx, err = run.Lock(ctx, lockFor)
	}
	if err != nil {
		return c.conclude(nil, err)
	}
	graph, err := order(run)
	if err != nil {
		return c.conclude(nil, err)
	}
	result, err := c.conclude(do(ctx, run, graph))
	result.Orphans = run.Orphans()
	return result, err
}

// finish records a run, also one that was cancelled.
func finish(ctx context.Context, run *config.Run, result *engine.Result, e config.Ending) (*engine.Result, error) {
	if result.Refused {
		return result, nil
	}
	e.Succeeded, e.Touched = map[string]bool{}, map[string]bool{}
	for _, o := range result.Outcomes {
		// A member that waits for its peers is in place.
		e.Succeeded[o.Address] = o.Status == engine.Changed || o.Status == engine.Unchanged ||
			o.Status == engine.Waiting && !e.Destroyed
		e.Touched[o.Address] = len(o.Steps) > 0
	}
	return result, run.Finish(context.WithoutCancel(ctx), e)
}

func (c *Config) conclude(ended *engine.Result, err error) (*Result, error) {
	result := &Result{Format: Format, Resources: []Resource{}}
	if ended != nil {
		for _, o := range ended.Outcomes {
			result.add(c.secrets.resource(o))
		}
		if result.Refused = ended.Refused; result.Refused {
			result.Questions = c.secrets.questions(ended)
		}
		if ended.Interrupted != nil {
			result.Interrupted = true
			err = errors.Join(interruption(ended.Interrupted), err)
		}
	}
	switch {
	case err != nil:
		err = c.secrets.error(err)
		result.Error = err.Error()
	case result.Summary.Failed > 0:
		err = result.failure()
	}
	return result, err
}

func interruption(cause error) error { return fmt.Errorf("interrupted: %w", cause) }
