package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) statusCommand() *cobra.Command {
	var options etcdform.StatusOptions
	cmd := &cobra.Command{
		Use:               "status [PATH...]",
		Short:             "Show the members' health; exit with 1 if unhealthy",
		ValidArgsFunction: completePaths,
		PreRun:            func(*cobra.Command, []string) { a.observeOnly = true },
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			if options.Targets = a.targets; options.Wait < 0 {
				return errors.New("--wait must not be negative")
			}
			result, err := config.Status(cmd.Context(), options)
			if err != nil {
				return err
			}
			return a.verdict(result, !result.Healthy(), func() { a.printer().Status(result) })
		}),
	}
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, "wait up to `DURATION`, such as 2m, for every cluster to be healthy")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "show only the cluster of this `NAME`")
	return cmd
}

func (a *app) defragCommand() *cobra.Command {
	var cluster string
	var ifNeeded bool
	cmd := &cobra.Command{
		Use:   "defrag [PATH...]",
		Short: "Give free space back, one member at a time",
		Long: `Defragment each member in turn, the leader last.

Under a space alarm it first compacts the whole history, and at the end disarms
the alarm. Each member's disk needs room for a copy of the data in use.`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			defrag := config.Defrag
			if ifNeeded {
				defrag = config.DefragIfNeeded
			}
			return a.perform("Defrag", "changed", func() (*etcdform.Result, error) { return defrag(cmd.Context(), a.cluster(cluster)) })
		}),
	}
	clusterFlag(cmd, &cluster)
	cmd.Flags().BoolVar(&ifNeeded, "if-needed", false, "defragment only the members that the maintenance block says are due")
	return cmd
}

func clusterFlag(cmd *cobra.Command, name *string) {
	cmd.PersistentFlags().StringVar(name, "cluster", "", "the cluster, or one of its services, by `NAME`; needed if there are several")
}

func (a *app) cluster(name string) etcdform.ClusterOptions {
	return etcdform.ClusterOptions{Cluster: name, Targets: a.targets}
}

// perform runs an operation, and shows its result under a name. effect is what it does to a resource.
func (a *app) perform(name, effect string, operation func() (*etcdform.Result, error)) error {
	result, err := a.watch(operation)
	return a.conclude(result, err, func(r *etcdform.Result) {
		if r.Snapshot != nil {
			a.printer().Snapshot(*r.Snapshot)
		}
		a.printer().Finished(r, name, effect)
	})
}
