package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Save or restore a cluster's data", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say which: snapshot save, or snapshot restore")
	}
	var file, cluster string
	var yes bool
	cmd.PersistentFlags().StringVar(&file, "file", "", "the snapshot's `FILE` on this machine")
	clusterFlag(cmd, &cluster)
	// load also makes the file's path absolute.
	load := func(paths []string) (config *etcdform.Config, err error) {
		if file == "" {
			return nil, errors.New("name the snapshot with --file")
		}
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		return a.load(paths)
	}
	save := &cobra.Command{
		Use:   "save [PATH...] --file FILE",
		Short: "Save a verified snapshot on this machine",
		Long: `Save a verified snapshot on this machine.

Without a quorum it saves the data of the voter that is furthest ahead, also
one that is stopped, and warns that the last writes may be missing.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			a.observeOnly = true
			config, err := load(paths)
			if err != nil {
				return err
			}
			return a.perform("Snapshot", func() (*etcdform.Result, error) { return config.SaveSnapshot(cmd.Context(), file, a.cluster(cluster)) })
		},
	}
	restore := &cobra.Command{
		Use:   "restore [PATH...] --file FILE",
		Short: "Replace a cluster's data with a snapshot's",
		Long: `Replace a cluster's data with a snapshot's, after showing the plan and asking.

It needs no quorum, and the hosts may be new. The members' old data is renamed,
not deleted. A restore that is killed is finished by running it again.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			config, err := load(paths)
			if err != nil {
				return err
			}
			snapshot, err := config.OpenSnapshot(file)
			if err != nil {
				return err
			}
			ctx, options := cmd.Context(), a.cluster(cluster)
			if !yes {
				plan, err := a.watch(func() (*etcdform.Result, error) { return config.PlanRestore(ctx, snapshot, options) })
				if err != nil {
					return a.conclude(plan, err, a.printer().Plan)
				}
				const question = "Stop the cluster, and go back to this snapshot? All later writes will be lost."
				if err := a.confirm(ctx, plan, question, "restore", "changed"); err != nil {
					return err
				}
			}
			return a.perform("Restore", func() (*etcdform.Result, error) { return config.Restore(ctx, snapshot, options) })
		},
	}
	restore.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.AddCommand(save, restore)
	return cmd
}
