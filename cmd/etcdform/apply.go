package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) applyCommand() *cobra.Command {
	var options etcdform.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Make the hosts match the files",
		Long: `Make the hosts match the files.

Everything is checked before the first change. A run that is interrupted or
killed is finished by the next one. Only --prune, and an edit that drops most
of a cluster's members, show the plan and ask.`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			return a.apply(cmd.Context(), config, options, func(r *etcdform.Result) {
				removal := ""
				if a.isLocalTrial(cmd.Context(), config, r) {
					removal = a.removal(cmd.Flags().Args())
				}
				a.printer().Applied(r, removal)
			})
		}),
	}
	recreateFlag(cmd, &options, "let `NAME` start on empty data although it has run before (repeatable)")
	cmd.Flags().BoolVar(&options.Prune, "prune", false,
		"also remove blocks that have left the files, and cluster members that etcdform did not create")
	cmd.Flags().BoolVarP(&options.Confirmed, "yes", "y", false, "ask no questions")
	return cmd
}

func (a *app) apply(ctx context.Context, config *etcdform.Config, o etcdform.ApplyOptions, show func(*etcdform.Result)) error {
	apply := func() (*etcdform.Result, error) { return config.Apply(ctx, o) }
	question := "Apply this, with what --prune removes?"
	if o.Confirmed || !o.Prune {
		result, err := a.watch(apply)
		if len(result.Questions) == 0 {
			return a.conclude(result, err, show)
		}
		question = strings.Join(result.Questions, "\n")
	}
	plan, err := a.watch(func() (*etcdform.Result, error) { return config.Plan(ctx, o) })
	switch {
	case plan.Error != "" || (o.Prune && !plan.HasChanges() && err != nil):
		return a.conclude(plan, err, a.printer().Plan)
	case o.Prune && !plan.HasChanges():
		// There is nothing to ask, but the record may still list what is gone.
	default:
		if err := a.confirm(ctx, plan, question, "apply", "changed"); err != nil {
			return err
		}
		o.Confirmed = true
	}
	result, err := a.watch(apply)
	return a.conclude(result, err, show)
}

// recreateFlag also adds the flag's earlier name, which help does not show.
func recreateFlag(cmd *cobra.Command, o *etcdform.ApplyOptions, usage string) {
	cmd.Flags().StringArrayVar(&o.RecreateEmpty, "recreate-empty", nil, usage)
	cmd.Flags().StringArrayVar(&o.Refound, "refound", nil, usage)
	cobra.CheckErr(cmd.Flags().MarkHidden("refound"))
}
