package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) applyCommand() *cobra.Command {
	var refound []string
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Make the hosts match the files",
		Long: `Make the hosts match the files.

Everything is checked before the first change. A run that is interrupted or
killed is finished by the next one.`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			config, err := a.load(paths)
			if err != nil {
				return err
			}
			result, err := a.watch(func() (*etcdform.Result, error) {
				return config.Apply(cmd.Context(), etcdform.ApplyOptions{Targets: a.targets, Refound: refound})
			})
			return a.conclude(result, err, func(r *etcdform.Result) { a.printer().Applied(r, a.removal(paths)) })
		},
	}
	cmd.Flags().StringArrayVar(&refound, "refound", nil, "let `NAME` start on empty data although it has served (repeatable)")
	cmd.Flags().BoolP("yes", "y", false, "ask no questions")
	return cmd
}
