package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) planCommand() *cobra.Command {
	var detailed bool
	var options etcdform.ApplyOptions
	cmd := &cobra.Command{
		Use:               "plan [PATH...]",
		Short:             "Show what apply would change, and change nothing",
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			result, err := a.watch(func() (*etcdform.Result, error) { return config.Plan(cmd.Context(), options) })
			if err := a.conclude(result, err, a.printer().Plan); err != nil {
				return err
			}
			if detailed && (result.HasChanges() || result.HasPendingRestarts()) {
				return exitCode(exitChanges)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&detailed, "detailed-exitcode", false, "exit with 2 if there are changes or pending restarts")
	recreateFlag(cmd, &options, "plan as for apply --recreate-empty `NAME` (repeatable)")
	cmd.Flags().BoolVar(&options.Prune, "prune", false, "plan as for apply --prune")
	return cmd
}
