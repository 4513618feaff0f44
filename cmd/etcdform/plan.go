package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) planCommand() *cobra.Command {
	var detailed bool
	var out string
	var options etcdform.ApplyOptions
	cmd := &cobra.Command{
		Use:   "plan [PATH...]",
		Short: "Show what apply would change, and change nothing",
		Long: `Show what apply would change. No host is changed.

The steps that take a member away come first, and then the changes that cannot
be undone. With --verbose it also shows routine changes and whole diffs.

With --detailed-exitcode it exits with 2 if there are changes, or a restart that
auto_restart = false leaves to you.`,
		Example: `  etcdform plan
  etcdform plan prod --var etcd_version=3.6.17 --out upgrade.plan`,
		ValidArgsFunction: completePaths,
		PreRunE:           resolvePathFlag("out", &out),
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			result, err := a.observe(func() (*etcdform.Result, error) {
				if out != "" {
					return config.SavePlan(cmd.Context(), out, options)
				}
				return config.Plan(cmd.Context(), options)
			})
			err = a.conclude(result, err, a.printer().Plan)
			switch {
			case out != "" && errors.Is(err, etcdform.ErrFailed):
				a.tell("The plan was not saved, since it failed.")
				return err
			case err != nil:
				return err
			case out != "" && !a.json:
				a.printer().Saved(out)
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
	cmd.Flags().BoolVar(&options.NoDisruption, "no-disruption", false, "plan as for apply --no-disruption")
	cmd.Flags().StringVar(&out, "out", "", "save the plan in `FILE`, for apply --plan")
	return cmd
}
