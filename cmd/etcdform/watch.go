package main

import (
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
)

func (a *app) watchCommand() *cobra.Command {
	var options etcdform.WatchOptions
	cmd := &cobra.Command{
		Use:   "watch [PATH...]",
		Short: "Keep the clusters healthy, until it is stopped",
		Long: `Keep the clusters healthy, until it is stopped.

In each round it reads the files again, makes the changes that disrupt nothing,
and runs doctor. Other changes wait, unless --allow names their kinds. It also
pushes backups, writes the change log, and defragments by the maintenance block.
It never creates a cluster, restores, or does what apply --prune does.

It logs one line for each event: on stderr, or with --json as objects on stdout.
Without --listen it opens no port.`,
		Example: `  etcdform watch --listen 127.0.0.1:9379
  etcdform watch --interval 5m --allow restart`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			options.Targets = a.targets
			if options.Interval <= 0 {
				return errors.New("--interval must be longer than zero")
			}
			if cmd.Flags().Changed("listen") && options.Listen == "" {
				return errors.New("--listen is empty; it needs an address, such as 127.0.0.1:9379")
			}
			load, err := a.options(paths)
			if err != nil {
				return err
			}
			load.Logger = a.watchLog()
			config, err := etcdform.Load(load)
			if err != nil {
				return err
			}
			a.printer().Diagnostics(config.Warnings())
			return config.Watch(cmd.Context(), options)
		},
	}
	cmd.Flags().DurationVar(&options.Interval, "interval", time.Minute, "begin a round every `DURATION`")
	cmd.Flags().StringVar(&options.Listen, "listen", "", "serve /metrics, /healthz and a page at `ADDRESS`, such as 127.0.0.1:9379")
	cmd.Flags().StringSliceVar(&options.Allow, "allow", nil, "also make changes of these `KINDS`, such as restart,revoke")
	cmd.Flags().BoolVarP(&options.Confirmed, "yes", "y", false, "let --allow cover clusters with confirm = true")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "watch only the cluster of this `NAME`, and the blocks that use it")
	return cmd
}

// watchLog has one line for each event. Both handlers quote what could steer a terminal.
func (a *app) watchLog() *slog.Logger {
	options := &slog.HandlerOptions{}
	if a.verbose {
		options.Level = slog.LevelDebug
	}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stdout, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}
