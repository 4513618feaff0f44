package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

// noFile is for the commands that inherit --file, and have no use for it.
func noFile(cmd *cobra.Command, _ []string) error {
	if cmd.Flags().Changed("file") {
		return fmt.Errorf("--file does not apply to snapshot %s, which works on the stores that the files declare", cmd.Name())
	}
	return nil
}

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Save, push, list, verify or restore snapshots",
		Example: `  etcdform snapshot save --file etcd.db
  etcdform snapshot restore --file etcd.db`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say which: snapshot save, or snapshot restore; for backups, snapshot push, list or verify")
	}
	f := new(snapshotFlags)
	f.addFile(cmd)
	cmd.Flag("file").Usage += " (not for push or list)"
	clusterFlag(cmd, &f.cluster)
	cmd.AddCommand(a.saveCommand(f), a.pushCommand(f), a.listCommand(f), a.verifyCommand(f), a.restoreCommand(f))
	return cmd
}

func (a *app) saveCommand(f *snapshotFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "save [PATH...] --file FILE",
		Short: "Save a verified snapshot on this machine",
		Long: `Save a verified snapshot on this machine.

Without a quorum it saves the data of the voter that is furthest ahead, also
one that is stopped, and warns that the last writes may be missing.`,
		Example:           `  etcdform snapshot save --file etcd.db`,
		ValidArgsFunction: completePaths,
		PreRunE:           f.resolve,
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			return a.perform("Snapshot", "changed", func() (*etcdform.Result, error) {
				return config.SaveSnapshot(cmd.Context(), f.choice.File, a.cluster(f.cluster))
			})
		}),
	}
}

func (a *app) pushCommand(f *snapshotFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "push [PATH...]",
		Short: "Prove a new snapshot, and upload it to the stores",
		Long: `Upload a proven snapshot to each etcd_backup_store of a cluster.

To prove the snapshot, it is restored on this machine, and its keys are compared
with the live cluster's. Only after the upload are old backups deleted. TMPDIR
needs room for three copies of the database.`,
		Example: `  etcdform snapshot push
  etcdform snapshot push --target etcd_backup_store.offsite`,
		ValidArgsFunction: completePaths,
		PreRunE:           noFile,
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			return a.perform("Push", "stored", func() (*etcdform.Result, error) { return config.PushSnapshot(cmd.Context(), a.cluster(f.cluster)) })
		}),
	}
}

func (a *app) listCommand(f *snapshotFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "list [PATH...]",
		Short: "List the snapshots in the stores and on the hosts",
		Long: `List the snapshots in the stores and on the hosts, newest first.

For a store with continuous = true, it also shows the revisions and times that
--revision and --at can restore.`,
		Example:           "  etcdform snapshot list",
		ValidArgsFunction: completePaths,
		PreRunE:           noFile,
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			list, err := config.ListSnapshots(cmd.Context(), a.cluster(f.cluster))
			if a.json {
				return cmp.Or(a.document(list), err)
			}
			a.printer().Snapshots(list)
			return err
		}),
	}
}

func (a *app) verifyCommand(f *snapshotFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [PATH...] --latest|--id ID|--file FILE",
		Short: "Check that a snapshot restores",
		Long: `Restore a snapshot into a scratch etcd on this machine.

A backup from a store is also compared with what was recorded when it was
pushed. No cluster is touched.`,
		Example:           "  etcdform snapshot verify --latest --identity backup.key",
		ValidArgsFunction: completePaths,
		PreRunE: func(cmd *cobra.Command, paths []string) error {
			a.needsNoFiles = f.choice.File != ""
			return f.resolve(cmd, paths)
		},
		RunE: a.observing(func(cmd *cobra.Command, config *etcdform.Config) error {
			result, err := a.observe(func() (*etcdform.Result, error) {
				return config.VerifySnapshot(cmd.Context(), f.choice, a.cluster(f.cluster))
			})
			return a.conclude(result, err, a.printer().Verified)
		}),
	}
	f.addChoice(cmd)
	return cmd
}

func (a *app) restoreCommand(f *snapshotFlags) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore [PATH...] --latest|--id ID|--file FILE",
		Short: "Replace a cluster's data with a snapshot's",
		Long: `Replace a cluster's data with a snapshot's, after showing the plan and asking.

It needs no quorum, and the hosts may be new. The members' old data is renamed,
not deleted. A restore that is killed is finished by running it again.

When the quorum cannot come back, --from-member takes a surviving member's data
in place of a snapshot. For a store with continuous = true, --revision and --at
go back to one moment, and --latest to the last change that was stored.`,
		Example: `  etcdform snapshot restore --latest --identity backup.key
  etcdform snapshot restore --at 2030-01-31T02:15:00Z --identity backup.key
  etcdform snapshot restore --from-member etcd1`,
		ValidArgsFunction: completePaths,
		PreRunE:           f.resolve,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			snapshot, err := a.fetch(cmd.Context(), config, f)
			if err != nil {
				return err
			}
			defer snapshot.Close()
			return a.restore(cmd.Context(), config, snapshot, a.cluster(f.cluster), yes)
		}),
	}
	f.addChoice(cmd)
	cmd.Flags().StringVar(&f.choice.Member, "from-member", "", "take the data of the surviving member `NAME`, if the quorum is lost")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not show the plan and ask")
	return cmd
}

func (a *app) fetch(ctx context.Context, config *etcdform.Config, f *snapshotFlags) (snapshot *etcdform.Snapshot, err error) {
	a.progress.Load().During(func() { snapshot, err = config.FetchSnapshot(ctx, f.choice, a.cluster(f.cluster)) })
	return snapshot, err
}

func (a *app) restore(ctx context.Context, config *etcdform.Config, snapshot *etcdform.Snapshot, options etcdform.ClusterOptions, yes bool) error {
	a.dialogPrinter().Restoring(snapshot.Info())
	if !yes {
		plan, err := a.observe(func() (*etcdform.Result, error) { return config.PlanRestore(ctx, snapshot, options) })
		if err != nil {
			return a.conclude(plan, err, a.printer().Plan)
		}
		question := "Stop the cluster, and go back to this snapshot? All later writes will be lost."
		if survivor := snapshot.Info().Survivor; survivor != "" {
			question = "Replace the cluster with a new one, from the data of " + survivor + "?"
		}
		if err := a.confirm(ctx, plan, question, "restore", "changed"); err != nil {
			return err
		}
	}
	result, err := a.change(func() (*etcdform.Result, error) { return config.Restore(ctx, snapshot, options) })
	return a.conclude(result, err, a.printer().Restored)
}
