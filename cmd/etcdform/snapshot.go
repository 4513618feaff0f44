package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/snapshot"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Save or restore a cluster's data", Args: cobra.NoArgs}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say which: snapshot save, or snapshot restore")
	}
	task := config.Task{Rebuild: snapshot.Rebuild}
	var file string
	var yes bool
	cmd.PersistentFlags().StringVar(&file, "file", "", "the snapshot's `FILE` on this machine")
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
		Use:   "save [PATH...] --file FILE",
		Short: "Save a verified snapshot on this machine",
		Long: `Save a verified snapshot on this machine.

Without a quorum it saves the data of the voter that is furthest ahead, also
one that is stopped, and warns that the last writes may be missing.`,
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

It needs no quorum, and the hosts may be new. The members' old data is renamed,
not deleted. A restore that is killed is finished by running it again.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			file, err := path()
			if err != nil {
				return err
			}
			scratch.Sweep(filepath.Dir(file))
			verified, err := snapshot.Open(file)
			if err != nil {
				return err
			}
			task.Restore = &verified
			question := "Stop the cluster, and go back to this snapshot? All later writes will be lost."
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
