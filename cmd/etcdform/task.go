package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config"
)

func clusterFlag(cmd *cobra.Command, name *string) {
	cmd.PersistentFlags().StringVar(name, "cluster", "", "the cluster, or one of its services, by `NAME`; needed if there are several")
}

// runTask asks first if there is a question.
func (a *app) runTask(ctx context.Context, paths []string, task config.Task, name, question string) error {
	loaded, err := a.load(paths)
	if err != nil {
		return err
	}
	ctx, options := config.WithTask(ctx, task), etcdform.ApplyOptions{Targets: a.targets}
	if question != "" {
		plan, err := a.watch(func() (*etcdform.Result, error) { return loaded.Plan(ctx, options) })
		if err != nil {
			return a.conclude(plan, err, a.printer().Plan)
		}
		if err := a.confirm(ctx, plan, question, "restore", "changed"); err != nil {
			return err
		}
	}
	result, err := a.watch(func() (*etcdform.Result, error) { return loaded.Apply(ctx, options) })
	return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, name) })
}
