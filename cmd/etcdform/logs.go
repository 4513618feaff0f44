package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/bridge"
	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/run"
)

type logsDocument struct {
	Format int      `json:"format"`
	Member string   `json:"member"`
	Lines  []string `json:"lines"`
}

func (a *app) logsCommand() *cobra.Command {
	var request run.LogRequest
	var cluster string
	cmd := &cobra.Command{
		Use:   "logs [PATH...] --name MEMBER",
		Short: "Show a member's log",
		Long: `Show the end of a member's log, from the journal, Docker or a file. The secrets
of your files are hidden.

The member may be stopped, and the cluster needs no quorum.`,
		Example: `  etcdform logs --name etcd1
  etcdform logs --name etcd1 --lines 20 --follow`,
		ValidArgsFunction: completePaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case request.Member == "":
				return errNoMember
			case request.Last < 1:
				return errors.New("--lines must be at least 1")
			case request.Follow && a.json:
				return errors.New("--follow cannot go with --json, which prints one document")
			}
			return a.showLog(cmd.Context(), paths, cluster, request)
		},
	}
	memberFlag(cmd, &request.Member)
	clusterFlag(cmd, &cluster)
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "keep printing new lines, until Ctrl-C")
	cmd.Flags().IntVar(&request.Last, "lines", 200, "begin with the last `N` lines")
	return cmd
}

// showLog uses package run, since the Go API has no method for this command.
func (a *app) showLog(ctx context.Context, paths []string, cluster string, request run.LogRequest) error {
	a.observeOnly = true
	o, err := a.options(paths)
	if err != nil {
		return err
	}
	config, err := etcdform.Load(o)
	if err != nil {
		return err
	}
	files, filter := bridge.Files(config)
	document := logsDocument{Format: etcdform.Format, Member: request.Member, Lines: []string{}}
	request.Print = func(text string) error {
		if !a.json {
			return a.printer().Log(filter.Text(text))
		}
		for line := range strings.Lines(filter.Text(text)) {
			document.Lines = append(document.Lines, strings.TrimSuffix(line, "\n"))
		}
		return nil
	}
	options := run.Options{Root: o.Root, Cluster: cluster, Targets: a.targets, Logger: slog.New(slog.DiscardHandler)}
	if err := run.Logs(ctx, files, options, request); err != nil {
		return change.CodeOf(err).Errorf(change.Failed, "%w", filter.Error(err))
	}
	if a.json {
		return a.document(document)
	}
	return nil
}
