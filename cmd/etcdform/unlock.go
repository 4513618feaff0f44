package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

type unlockDocument struct {
	Format   int    `json:"format"`
	Unlocked string `json:"unlocked"`
}

func (a *app) unlockCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unlock ID [PATH...]",
		Short: "Take the record's lock from a run that is stuck",
		Long: `Take the record's lock from a run that is stuck.

The ID is in the error of a run that finds the record locked. The holder stops
before its next change. The lock of a run that has died ends by itself.`,
		Example: `  etcdform unlock ID`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("give the lock's ID, which is in the error that a locked-out run prints")
			}
			config, err := a.load(args[1:])
			if err != nil {
				return err
			}
			if err := config.Unlock(cmd.Context(), args[0]); err != nil {
				return err
			}
			if a.json {
				return a.document(unlockDocument{etcdform.Format, args[0]})
			}
			_, err = fmt.Fprintln(a.stdout, "Unlocked. If its holder still runs, it stops before its next change.")
			return err
		},
	}
}
