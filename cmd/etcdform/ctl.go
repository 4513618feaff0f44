package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/ctl"
)

var errNoDashes = errors.New("etcdctl's arguments go after --, as in: etcdform ctl -- member list")

func (a *app) ctlCommand() *cobra.Command {
	f := new(snapshotFlags)
	cmd := &cobra.Command{
		Use:   "ctl [PATH...] -- ARGS",
		Short: "Run the built-in etcdctl, connected and authenticated",
		Long: `Run the built-in etcdctl, connected and authenticated. The input, the output and
the exit code are etcdctl's.

etcdctl reaches each running member through a private Unix socket, and its
tables show those sockets as the endpoints. etcdform does the SSH and the TLS,
so no key is written to disk, and no password is in an argument list.

ETCDCTL_* and proxy variables are ignored. etcdctl's --endpoints,
--discovery-srv, --cacert, --cert and --key are refused. Its --cluster has no
effect, since it gets all running members anyway.

With --latest, --id, --file, --revision or --at it reads a snapshot, and touches
no cluster. Then it takes only commands that read.`,
		Example: `  etcdform ctl -- member list -w table
  etcdform ctl prod --cluster main -- get --prefix /app/
  etcdform ctl --latest --identity backup.key -- get /app/lost`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			switch {
			case dash < 0 || dash == len(args):
				return errNoDashes
			case a.json:
				return errors.New("--json does not apply to ctl: give etcdctl -w json, after --")
			}
			a.observeOnly = true
			etcdctl := etcdform.Etcdctl{Args: args[dash:], Env: os.Environ(), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
			if len(f.given(cmd)) == 0 && !cmd.Flags().Changed("identity") {
				return a.ctlCluster(cmd.Context(), args[:dash], etcdctl, f.cluster)
			}
			if err := f.resolve(cmd, nil); err != nil {
				return err
			}
			return a.ctlSnapshot(cmd.Context(), args[:dash], etcdctl, f)
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w\n%w", explainFlagError(cmd, err), errNoDashes)
		}
		return explainFlagError(cmd, err)
	})
	clusterFlag(cmd, &f.cluster)
	f.addFile(cmd)
	f.addChoice(cmd)
	return cmd
}

func (a *app) ctlCluster(ctx context.Context, paths []string, etcdctl etcdform.Etcdctl, cluster string) error {
	options, err := a.options(paths)
	if err != nil {
		return err
	}
	config, err := etcdform.Load(options)
	if err != nil {
		return err
	}
	code, err := config.Ctl(ctx, etcdctl, a.cluster(cluster))
	if err != nil {
		a.printer().Error(err)
	} else if code != 0 { // otherwise the output is etcdctl's alone
		a.printer().Diagnostics(config.Warnings())
	}
	return exitCode(code)
}

func (a *app) ctlSnapshot(ctx context.Context, paths []string, etcdctl etcdform.Etcdctl, f *snapshotFlags) error {
	// The refusal should not wait for a download.
	if err := ctl.CheckReads(etcdctl.Args); err != nil {
		return err
	}
	a.needsNoFiles = f.choice.File != ""
	config, err := a.load(paths)
	if err != nil {
		return err
	}
	snapshot, err := a.fetch(ctx, config, f)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	a.printer().Reading(snapshot.Info(), snapshot.Warnings())
	code, err := config.CtlSnapshot(ctx, snapshot, etcdctl)
	if err != nil {
		a.printer().Error(err)
	}
	return exitCode(code)
}
