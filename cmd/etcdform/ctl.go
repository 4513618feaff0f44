package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) ctlCommand() *cobra.Command {
	var cluster string
	cmd := &cobra.Command{
		Use:   "ctl [PATH...] -- ARGS",
		Short: "Run the built-in etcdctl, connected and authenticated",
		Example: `  etcdform ctl -- member list
  etcdform ctl cluster.hcl --cluster main -- get --prefix /app/`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			switch {
			case dash < 0 || dash == len(args):
				return errors.New("etcdctl's arguments go after --, as in: etcdform ctl -- member list")
			case a.json:
				return errors.New("--json does not apply to ctl: give etcdctl -w json, after --")
			}
			a.delegating.Store(true)
			a.observeOnly = true
			options, err := a.options(args[:dash])
			if err != nil {
				return err
			}
			// The output is etcdctl's alone, without the warnings about the files.
			config, err := etcdform.Load(options)
			if err != nil {
				return err
			}
			etcdctl := etcdform.Etcdctl{Args: args[dash:], Env: os.Environ(), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
			code, err := config.Ctl(cmd.Context(), etcdctl, a.cluster(cluster))
			if err != nil {
				a.printer().Error(err)
			}
			return exitCode(code)
		},
	}
	clusterFlag(cmd, &cluster)
	return cmd
}
