package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) doctorCommand() *cobra.Command {
	var options etcdform.DoctorOptions
	cmd := &cobra.Command{
		Use:   "doctor [PATH...]",
		Short: "Find problems early; exit with 1 if one is an error",
		Long: `Find what is wrong with the clusters, and change nothing.

It compares the members' keys, measures their disks and their network, and
checks the quota, certificates, backups and more. Each finding has its evidence
and the next command. It exits with 1 if a finding is an error.`,
		Example: `  etcdform doctor
  etcdform doctor --duration 1m --json`,
		ValidArgsFunction: completePaths,
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			options.Targets = a.targets
			if options.Duration <= 0 {
				return errors.New("--duration must be longer than zero")
			}
			result, err := config.Doctor(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.showReport(result, result.HasErrors(), func() { a.printer().Doctor(result) })
		}),
	}
	cmd.Flags().DurationVar(&options.Duration, "duration", 5*time.Second, "measure etcd's metrics for `DURATION`")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "check only the cluster of this `NAME`")
	return cmd
}
