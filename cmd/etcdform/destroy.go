package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) destroyCommand() *cobra.Command {
	var yes, deleteData bool
	cmd := &cobra.Command{
		Use:   "destroy [PATH...]",
		Short: "Remove what the files declare",
		Long: `Remove what the files declare, after showing the plan and asking. The answer may
also be piped in.

Data directories, generated CAs, keys, users and roles stay, unless
--delete-data is given. With --target it removes only that block, and not the
blocks that it depends on.`,
		Example: `  etcdform destroy
  etcdform destroy --target etcd_key.old --delete-data --yes`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			ctx, options := cmd.Context(), etcdform.DestroyOptions{Targets: a.targets, DeleteData: deleteData}
			explainInaction := func(r *etcdform.Result) {
				if !deleteData && !r.HasChanges() && r.Summary.Failed == 0 {
					a.tell("Data, keys, users and roles are deleted only with --delete-data.")
				}
			}
			if !yes {
				options.Review = new(etcdform.Review)
				plan, err := a.observe(func() (*etcdform.Result, error) { return config.PlanDestroy(ctx, options) })
				if !plan.HasChanges() || plan.Error != "" {
					return a.conclude(plan, err, func(r *etcdform.Result) { a.printer().Plan(r); explainInaction(r) })
				}
				question := "Remove all this? Data directories are kept."
				if deleteData {
					question = "Remove all this, and delete its data for good?"
				}
				if err := a.confirm(ctx, plan, question, "destroy", "removed"); err != nil {
					return err
				}
			}
			result, err := a.change(func() (*etcdform.Result, error) { return config.Destroy(ctx, options) })
			return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, "Destroy", "removed"); explainInaction(r) })
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "also delete data directories, generated CAs, keys, users and roles")
	return cmd
}
