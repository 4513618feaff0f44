package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) defragCommand() *cobra.Command {
	var cluster string
	cmd := &cobra.Command{
		Use:   "defrag [PATH...]",
		Short: "Give free space back, one member at a time",
		Long: `Defragment each member in turn, the leader last.

Under a space alarm it first compacts the whole history, and at the end disarms
the alarm. Each member's disk needs room for a copy of the data in use.`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			return a.perform("Defrag", func() (*etcdform.Result, error) { return config.Defrag(cmd.Context(), a.cluster(cluster)) })
		}),
	}
	clusterFlag(cmd, &cluster)
	return cmd
}

func clusterFlag(cmd *cobra.Command, name *string) {
	cmd.PersistentFlags().StringVar(name, "cluster", "", "the cluster, or one of its services, by `NAME`; needed if there are several")
}

func (a *app) cluster(name string) etcdform.ClusterOptions {
	return etcdform.ClusterOptions{Cluster: name, Targets: a.targets}
}

// perform runs an operation, and shows its result under a name.
func (a *app) perform(name string, operation func() (*etcdform.Result, error)) error {
	result, err := a.watch(operation)
	return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, name) })
}
