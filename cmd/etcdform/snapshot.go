package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/snapshot"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Save or restore a cluster's data", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say which: snapshot save, or snapshot restore")
	}
	var task config.Task
	var file string
	var yes bool
	cmd.PersistentFlags().StringVar(&file, "file", "", "the snapshot's `PATH` on this machine")
	clusterFlag(cmd, &task.Cluster)
	path := func() (string, error) {
		if file == "" {
			return "", errors.New("name the snapshot with --file")
		}
		paths, err := absolute([]string{file})
		if err != nil {
			return "", err
		}
		return paths[0], nil
	}
	save := &cobra.Command{
		Use:               "save [PATH...] --file FILE",
		Short:             "Save a verified snapshot on this machine",
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if task.Save, err = path(); err != nil {
				return err
			}
			return a.runTask(cmd.Context(), paths, task, "Snapshot", "")
		},
	}
	restore := &cobra.Command{
		Use:   "restore [PATH...] --file FILE",
		Short: "Replace a cluster's data with a snapshot's",
		Long: `Replace a cluster's data with a snapshot's, after showing the plan and asking.

It needs no quorum, and the hosts may be new. What the members had is set
aside, not deleted. A restore that is killed is finished by running it again.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			file, err := path()
			if err != nil {
				return err
			}
			verified, err := snapshot.Open(file)
			if err != nil {
				return err
			}
			task.Restore = &verified
			question := "Stop the cluster, and go back to this snapshot? Later writes are set aside."
			if yes {
				question = ""
			}
			return a.runTask(cmd.Context(), paths, task, "Restore", question)
		},
	}
	restore.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	cmd.AddCommand(save, restore)
	return cmd
}

func clusterFlag(cmd *cobra.Command, name *string) {
	cmd.PersistentFlags().StringVar(name, "cluster", "", "the cluster, or one of its services, by `NAME`; needed if there are several")
}

// runTask asks first if there is a question.
func (a *app) runTask(ctx context.Context, paths []string, task config.Task, name, question string) error {
	loaded, err := a.load(paths)
	if err != nil {
		return err
	}
	ctx, options := config.WithTask(ctx, task), etcdform.ApplyOptions{Targets: a.targets}
	if question != "" {
		plan, err := a.watch(func() (*etcdform.Result, error) { return loaded.Plan(ctx, options) })
		if err != nil {
			return a.conclude(plan, err, a.printer().Plan)
		}
		if err := a.confirm(ctx, plan, question, "restore", "changed"); err != nil {
			return err
		}
	}
	result, err := a.watch(func() (*etcdform.Result, error) { return loaded.Apply(ctx, options) })
	return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Finished(r, name) })
}
