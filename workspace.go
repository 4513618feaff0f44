package etcdform

import (
	"context"

	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/run"
)

// Workspaces returns those that have a record in the configuration's backend,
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
	if err != nil {
		return c.secrets.error(err)
	}
	return nil
}
