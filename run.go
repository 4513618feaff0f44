package etcdform

import (
	"context"
	"errors"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/engine"
)

// A request is what any of the operations asks for.
type request struct {
	ApplyOptions
	// name is the operation's, in the log and in the locks.
	name              string
	locks, destroying bool
	task              *config.Task
}

// An operation is a request that has its hosts, its record and any locks.
type operation struct {
	run    *config.Run
	graph  *engine.Graph
	listen engine.Listener
}

func (c *Config) open(o request) (*config.Run, error) {
	if o.Prune && len(o.Targets) > 0 {
		return nil, errors.New("--prune cannot go with --target: what to remove follows from all of the files")
	}
	options := c.run
	options.Destroying = o.destroying
	options.Prune, options.Consent, options.Waiting = o.Prune, change.Consent(o.Confirmed), c.lockListener()
	options.Targets, options.Refound, options.Task = o.Targets, o.Refound, o.task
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

type work func(context.Context, operation) (*engine.Result, error)

func (c *Config) operate(ctx context.Context, r request, do work) (*Result, error) {
	log := newOperationLog(ctx, c.run.Logger, r.name)
	result, err := c.perform(ctx, r, c.listener(log), do)
	log.end(result)
	return result, err
}

func (c *Config) perform(ctx context.Context, r request, listen engine.Listener, do work) (*Result, error) {
	r.task = config.TaskOf(ctx)
	run, err := c.open(r)
	if err != nil {
		return c.conclude(nil, err)
	}
	defer run.Close()
	if !r.locks || run.ReadOnly() {
		err = run.Recall(ctx)
	} else {
		ctx, err = run.Lock(ctx, r.name)
	}
	if err != nil {
		return c.conclude(nil, err)
	}
	graph, err := order(run)
	if err != nil {
		return c.conclude(nil, err)
	}
	result, err := c.conclude(do(ctx, operation{run, graph, listen}))
	result.Orphans = run.Orphans()
	return result, err
}

// record stores how a run ended, also one that was cancelled.
func (op operation) record(ctx context.Context, result *engine.Result, e config.Ending) (*engine.Result, error) {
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
	return result, op.run.Finish(context.WithoutCancel(ctx), e)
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
