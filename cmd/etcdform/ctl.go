package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/ctl"
	"github.com/etcdform/etcdform/internal/secret"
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
			return a.ctl(cmd.Context(), args[:dash], cluster, args[dash:])
		},
	}
	clusterFlag(cmd, &cluster)
	return cmd
}

// ctl goes past the public API, which has no reason to offer connections.
func (a *app) ctl(ctx context.Context, paths []string, cluster string, args []string) error {
	o, err := a.options(paths)
	if err != nil {
		return err
	}
	loaded, err := config.Load(config.Options{Paths: o.Paths, DisplayDir: o.DisplayDir, Vars: o.Vars, VarFiles: o.VarFiles, Getenv: o.LookupEnv})
	if invalid, ok := errors.AsType[*config.Error](err); ok {
		return &etcdform.ConfigError{Text: invalid.Text}
	} else if err != nil {
		return err
	}
	secrets := secret.NewFilter(loaded.Secrets())
	run, err := loaded.Open(config.RunOptions{Root: o.Root, CacheDir: o.CacheDir, Workspace: o.Workspace, Targets: a.targets, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return secrets.Error(err)
	}
	defer run.Close()
	if err := run.Recall(ctx); err != nil {
		return secrets.Error(err)
	}
	endpoints, err := run.Endpoints(ctx, cluster)
	if err != nil {
		return secrets.Error(err)
	}
	etcdctl := ctl.Command{Program: o.Builtin.Path, Args: args, Env: os.Environ(), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
	code, err := etcdctl.Run(ctx, endpoints)
	if err != nil {
		a.printer().Error(secrets.Error(err))
	}
	return exitCode(code)
}
