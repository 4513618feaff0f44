package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

type validateDocument struct {
	Format int  `json:"format"`
	Valid  bool `json:"valid"`
	Count  int  `json:"resource_count"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate [PATH...]",
		Short: "Check the files, touching no host",
		Long: `Check the files and the variables. It connects to no host, so plan can still
find a problem there.`,
		Example: `  etcdform validate
  etcdform validate prod --var-file prod.vars.hcl`,
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(_ *cobra.Command, config *etcdform.Config) error {
			if err := config.Validate(etcdform.ApplyOptions{Targets: a.targets}); err != nil {
				return err
			}
			if a.json {
				return a.document(validateDocument{Format: etcdform.Format, Valid: true, Count: config.Len()})
			}
			a.printer().Valid(config.Len())
			return nil
		}),
	}
}
