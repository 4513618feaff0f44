package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/etcdctl/v3/ctlv3"
	"go.etcd.io/etcd/etcdutl/v3/etcdutl"
	"go.etcd.io/etcd/pkg/v3/cobrautl"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"google.golang.org/grpc/grpclog"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/scratchetcd"
)

// builtinProgram returns the main function of one of etcd's programs, or nil.
func builtinProgram(name string) func() {
	switch name {
	case "etcd":
		return func() {
			scratchetcd.FollowParent()
			etcdmain.Main(os.Args)
		}
	case "etcdctl":
		return ctlv3.MustStart
	case "etcdutl":
		return etcdutlMain
	}
	return nil
}

// etcdutlMain stands in for etcdutl's root command, which is in a main package
// and cannot be imported.
func etcdutlMain() {
	root := &cobra.Command{Use: "etcdutl", Short: "An administrative command line tool for etcd3."}
	flags := root.PersistentFlags()
	flags.DurationVar(&etcdutl.FlockTimeout, "timeout", 10*time.Second, "how long to wait for the lock on a database file; 0 waits for ever")
	flags.StringVarP(&etcdutl.OutputFormat, "write-out", "w", "simple", "output format: fields, json, protobuf, simple or table")
	root.AddCommand(
		etcdutl.NewDefragCommand(),
		etcdutl.NewSnapshotCommand(),
		etcdutl.NewHashKVCommand(),
		etcdutl.NewVersionCommand(),
		etcdutl.NewCompletionCommand(),
		etcdutl.NewMigrateCommand(),
	)
	if err := root.Execute(); err != nil {
		os.Exit(cobrautl.ExitError)
	}
}

// undoBuiltinGlobals resets what linking etcd's programs has set for the whole
// process. With prefix matching, "etcdform d" would destroy.
func undoBuiltinGlobals() {
	cobra.EnablePrefixMatching = false
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
}

func builtinEtcd() (*etcdform.Builtin, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find etcdform's own executable: %w", err)
	}
	return &etcdform.Builtin{Path: path, Version: version.Version}, nil
}
