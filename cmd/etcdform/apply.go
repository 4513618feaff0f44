package main

import (
	"context"
	"slices"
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
killed is finished by the next one.

Unlike Terraform, apply does not ask first, so run plan before it. It shows the
plan and asks in only three cases: with --prune, for an edit that removes most
of a cluster's members, and before it disrupts a cluster with confirm = true.
The answer yes covers the changes that were shown, and no others. Without an
answer, as in CI, it fails and changes nothing, unless it has --yes or --plan.`,
		Example: `  etcdform apply
  etcdform apply prod --var-file prod.vars.hcl --no-disruption
  etcdform apply --plan upgrade.plan`,
		ValidArgsFunction: completePaths,
		PreRunE:           resolvePathFlag("plan", &options.PlanFile),
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			return a.apply(cmd.Context(), config, options, func(r *etcdform.Result) {
				removal := ""
				if isLocalTrial(config, r) {
					removal = a.removal(cmd.Flags().Args())
				}
				a.printer().Applied(r, removal)
			})
		}),
	}
	recreateFlag(cmd, &options, "let `NAME` start on empty data although it has run before (repeatable)")
	cmd.Flags().BoolVar(&options.Prune, "prune", false,
		"also remove blocks that are no longer in the files, and members that etcdform did not create; not with --target")
	cmd.Flags().BoolVarP(&options.Confirmed, "yes", "y", false, "ask no questions")
	cmd.Flags().StringVar(&options.PlanFile, "plan", "", "make only the changes that plan --out saved in `FILE`, and ask nothing")
	cmd.Flags().BoolVar(&options.NoDisruption, "no-disruption", false, "make no change that takes a member away or alters the membership")
	return cmd
}

func (a *app) apply(ctx context.Context, config *etcdform.Config, o etcdform.ApplyOptions, show func(*etcdform.Result)) error {
	apply := func() (*etcdform.Result, error) { return config.Apply(ctx, o) }
	question := "Apply this, with what --prune removes?"
	if o.Confirmed || !o.Prune || o.PlanFile != "" {
		result, err := a.change(apply)
		if len(result.Questions) == 0 {
			return a.conclude(result, err, show)
		}
		question = strings.Join(slices.Compact(result.Questions), "\n")
	}
	o.Review = new(etcdform.Review)
	plan, err := a.observe(func() (*etcdform.Result, error) { return config.Plan(ctx, o) })
	switch {
	case plan.Error != "" || (o.Prune && !plan.HasChanges() && err != nil):
		return a.conclude(plan, err, a.printer().Plan)
	case o.Prune && !plan.HasChanges():
		// There is nothing to ask, but the record may still list what is gone.
	default:
		if err := a.confirm(ctx, plan, question, "apply", "changed"); err != nil {
			return err
		}
	}
	result, err := a.change(apply)
	return a.conclude(result, err, show)
}

// recreateFlag also adds the flag's earlier name, which help does not show.
func recreateFlag(cmd *cobra.Command, o *etcdform.ApplyOptions, usage string) {
	cmd.Flags().StringArrayVar(&o.RecreateEmpty, "recreate-empty", nil, usage)
	cmd.Flags().StringArrayVar(&o.Refound, "refound", nil, usage)
	cobra.CheckErr(cmd.Flags().MarkHidden("refound"))
}
