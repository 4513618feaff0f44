package main

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/change"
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

func (a *app) destroyCommand() *cobra.Command {
	var yes, deleteData bool
	cmd := &cobra.Command{
		Use:   "destroy [PATH...]",
		Short: "Remove what the files declare",
		Long: `Remove what the files declare, after showing the plan and asking.

Data directories stay in place unless --delete-data is given.`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			ctx, options := cmd.Context(), etcdform.DestroyOptions{Targets: a.targets, DeleteData: deleteData}
			explainInaction := func(r *etcdform.Result) {
				if !deleteData && !r.HasChanges() && r.Summary.Failed == 0 {
					fmt.Fprintln(a.stderr, "Data, keys, users and roles are deleted only with --delete-data.")
				}
			}
			if !yes {
				plan, err := a.watch(func() (*etcdform.Result, error) { return config.PlanDestroy(ctx, options) })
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
			result, err := a.watch(func() (*etcdform.Result, error) { return config.Destroy(ctx, options) })
			return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, "Destroy", "removed"); explainInaction(r) })
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "also delete data directories, generated CAs, keys, users and roles, for good")
	return cmd
}

// confirm shows a plan, and returns nil if the operator agrees to it. command is
// the one that asks, and effect what it would do, as in "nothing was removed".
func (a *app) confirm(ctx context.Context, plan *etcdform.Result, question, command, effect string) error {
	printer := a.printer()
	if a.json {
		printer.Out = printer.Err
	}
	printer.Plan(plan)
	printer.Ask(question + "\nType yes or y to go on:")
	answer, err := a.readLine(ctx)
	fmt.Fprintln(a.stderr)
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case ctx.Err() != nil:
		return change.Interrupted.Errorf(change.Failed, "interrupted, and nothing was %s: %w", effect, context.Cause(ctx))
	case answer == "yes" || answer == "y":
		return nil
	case answer == "" && err != nil:
		return change.NeedsConsent.Errorf(change.Refused,
			"there was no answer, and nothing was %s; give --yes to %s without being asked", effect, command)
	}
	return change.NeedsConsent.Errorf(change.Refused,
		"the answer was not yes, and nothing was %s; give --yes to %s without being asked", effect, command)
}

// readLine gives up on a read that cannot itself be interrupted.
func (a *app) readLine(ctx context.Context) (string, error) {
	type reading struct {
		line string
		err  error
	}
	read := make(chan reading, 1)
	go func() {
		line, err := bufio.NewReader(a.stdin).ReadSlice('\n')
		read <- reading{string(line), err}
	}()
	select {
	case r := <-read:
		return r.line, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
