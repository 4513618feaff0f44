package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform/internal/config"
)

func (a *app) defragCommand() *cobra.Command {
	task := config.Task{Defrag: true}
	cmd := &cobra.Command{
		Use:   "defrag [PATH...]",
		Short: "Give free space back, one member at a time",
		Long: `Defragment each member in turn, the leader last.

Under a space alarm it first compacts the whole history, and at the end disarms
the alarm. Each member's disk needs room for a copy of the data in use.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.runTask(cmd.Context(), paths, task, "Defrag", "")
		},
	}
	clusterFlag(cmd, &task.Cluster)
	return cmd
}
