package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) statusCommand() *cobra.Command {
	var options etcdform.StatusOptions
	cmd := &cobra.Command{
		Use:   "status [PATH...]",
		Short: "Show the members' health; exit with 1 if unhealthy",
		Long: `Show each cluster's members, when its CAs and client certificates expire, and
the age of its backups. It exits with 1 if a cluster is unhealthy. With
--verbose it also shows the members' IDs and endpoints.

Like doctor, logs, ctl and every snapshot command but restore, it needs only the
variables and files that find and reach the members. It also works when the
record cannot be read.`,
		Example: `  etcdform status
  etcdform status --cluster main --wait 2m`,
		ValidArgsFunction: completePaths,
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			if options.Wait < 0 {
				return errors.New("--wait must not be negative")
			}
			result, err := config.Status(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.showReport(result, !result.Healthy(), func() { a.printer().Status(result) })
		}),
	}
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, "wait up to `DURATION`, such as 2m, for every cluster to be healthy")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "show only the cluster of this `NAME`")
	return cmd
}
