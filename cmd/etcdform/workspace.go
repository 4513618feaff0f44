package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

type workspacesDocument struct {
	Format     int      `json:"format"`
	Workspaces []string `json:"workspaces"`
}

func (a *app) workspaceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "workspace",
		Short: "List the backend's workspaces",
		Long: `A workspace is a separate record, with its own lock, for the same files.

None is created or selected: give --workspace NAME to each command. The first
apply with a new name creates that workspace.`,
		Example: `  etcdform apply --workspace staging
  etcdform workspace list`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		return errors.New("say workspace list; to use a workspace, give any command --workspace NAME")
	}
	cmd.AddCommand(&cobra.Command{
		Use:               "list [PATH...]",
		Short:             "List the workspaces that have a record",
		Example:           `  etcdform workspace list`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(cmd *cobra.Command, config *etcdform.Config) error {
			names, err := config.Workspaces(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return a.document(workspacesDocument{etcdform.Format, append([]string{}, names...)})
			}
			for _, name := range names {
				fmt.Fprintln(a.stdout, name)
			}
			return nil
		}),
	})
	return cmd
}
