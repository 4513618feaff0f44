package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "status [PATH...]",
		Short:             "Show the members' health; exit with 1 if unhealthy",
		ValidArgsFunction: completePaths,
		PreRun:            func(*cobra.Command, []string) { a.observeOnly = true },
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			result, err := config.Status(cmd.Context(), etcdform.StatusOptions{Targets: a.targets})
			if err != nil {
				return err
			}
			if !a.json {
				a.printer().Status(result)
			} else if err := a.document(result); err != nil {
				return err
			}
			if !result.Healthy() {
				return exitCode(exitFailure)
			}
			return nil
		}),
	}
}
