package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) destroyCommand() *cobra.Command {
	var yes, deleteData bool
	cmd := &cobra.Command{
		Use:   "destroy [PATH...]",
		Short: "Remove what the files declare",
		Long: `Remove what the files declare, after showing the plan and asking.

Data directories stay in place unless --delete-data is given.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			config, err := a.load(paths)
			if err != nil {
				return err
			}
			ctx, options := cmd.Context(), etcdform.DestroyOptions{Targets: a.targets, DeleteData: deleteData}
			if !yes {
				plan, err := a.watch(func() (*etcdform.Result, error) { return config.PlanDestroy(ctx, options) })
				if !plan.HasChanges() || plan.Error != "" {
					return a.conclude(plan, err, a.printer().Plan)
				}
				if err := a.confirmDestroy(ctx, plan, deleteData); err != nil {
					return err
				}
			}
			result, err := a.watch(func() (*etcdform.Result, error) { return config.Destroy(ctx, options) })
			return a.conclude(result, err, a.printer().Destroyed)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "also delete data directories, for good")
	return cmd
}

func (a *app) confirmDestroy(ctx context.Context, plan *etcdform.Result, deleteData bool) error {
	printer := a.printer()
	if a.json {
		printer.Out = printer.Err
	}
	printer.Plan(plan)

	question := "Remove all this? Data directories are kept."
	if deleteData {
		question = "Remove all this, and delete its data for good?"
	}
	fmt.Fprintf(a.stderr, "\n%s Type yes to go on: ", question)
	answer, err := a.readLine(ctx)
	fmt.Fprintln(a.stderr)
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted, and nothing was removed: %w", context.Cause(ctx))
	case answer == "yes" || answer == "y":
		return nil
	case answer == "" && err != nil:
		return errors.New("there was no answer, and nothing was removed; give --yes to destroy without being asked")
	}
	return errors.New("the answer was not yes, and nothing was removed; --yes destroys without asking")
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
