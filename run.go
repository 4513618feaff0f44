package etcdform

import (
	"context"
	"errors"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/run"
)

// execute runs an operation, and converts what leaves the package.
func (c *Config) execute(ctx context.Context, op run.Operation, o run.Options) (*Result, error) {
	log := newOperationLog(ctx, o.Logger, op.Name)
	o.Listen, o.Waiting = c.listener(log), c.lockListener()
	ended, orphans, err := run.Execute(ctx, c.loaded, o, op)
	result, err := c.conclude(ended, err)
	result.Orphans = orphans
	log.end(result)
	return result, err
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
