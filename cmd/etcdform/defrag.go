package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) defragCommand() *cobra.Command {
	var cluster string
	var ifNeeded bool
	cmd := &cobra.Command{
		Use:   "defrag [PATH...]",
		Short: "Defragment the members, one at a time",
		Long: `Defragment each member in turn, the leader last.

Under a space alarm it first compacts the whole history, and at the end disarms
the alarm. Each member's disk needs room for a copy of the data in use.`,
		Example: `  etcdform defrag
  etcdform defrag --cluster main --if-needed`,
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
