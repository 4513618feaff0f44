package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config/lang"
)

func (a *app) importCommand() *cobra.Command {
	var options etcdform.ImportOptions
	var out string
	cmd := &cobra.Command{
		Use:   "import [PATH...] --out FILE [--host [USER@]HOST]...",
		Short: "Describe a cluster that another tool runs, to adopt it",
		Long: `Read the cluster that runs on the given and the declared hosts, and write the
file that describes it. Nothing changes on a host. The next apply takes the
cluster over, one member at a time, with the same IDs, data and version.`,
		Example: `  etcdform import --host ops@a --host ops@b --host ops@c --out main.hcl
  etcdform apply`,
		ValidArgsFunction: completePaths,
		Args:              func(_ *cobra.Command, args []string) error { return checkImportHabit(args) },
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			if err := checkHostsAsPaths(paths); err != nil {
				return err
			}
			if out == "" {
				return errors.New("name the file to write with --out FILE")
			}
			if options.Out, err = filepath.Abs(out); err != nil {
				return err
			}
			config, err := a.loadForImport(paths)
			if err != nil {
				return err
			}
			result, err := config.Import(cmd.Context(), options)
			a.printer().Warn(result.Warnings...)
			if a.json {
				return cmp.Or(a.document(result), err)
			}
			if err == nil {
				next := pathsWith(paths, out)
				a.printer().Imported(result, out, a.commandLine("plan", next), a.commandLine("apply", next))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write `FILE`, which must not exist")
	cmd.Flags().StringArrayVar(&options.Hosts, "host", nil, "also read `[USER@]HOST[:PORT]`, over SSH (repeatable)")
	cmd.Flags().StringVar(&options.Name, "name", "", "call the cluster `NAME` (default main)")
	cmd.Flags().StringVar(&options.Cluster, "cluster", "", "of several clusters, import only the one with this `NAME` or ID")
	return cmd
}

// checkHostsAsPaths catches hosts that are written as for init.
func checkHostsAsPaths(paths []string) error {
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil && (strings.Contains(path, "@") || net.ParseIP(path) != nil) {
			return fmt.Errorf("%s is not a path. Each host needs its flag, as in `--host %[1]s`", path)
		}
	}
	return nil
}

// loadForImport goes without files in a directory that has none.
func (a *app) loadForImport(paths []string) (*etcdform.Config, error) {
	a.observeOnly = true
	if len(paths) > 0 || hasConfiguration(".") {
		return a.load(paths)
	}
	options, err := a.options(nil)
	if err != nil {
		return nil, err
	}
	options.Paths = nil
	return etcdform.Load(options)
}

func hasConfiguration(dir string) bool {
	// Load reports a directory that cannot be read.
	entries, err := os.ReadDir(dir)
	return err != nil || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return lang.IsConfiguration(e.Name()) && !e.IsDir() })
}

// pathsWith returns the arguments with which a later command reads the new file too.
func pathsWith(paths []string, file string) []string {
	inPaths := slices.ContainsFunc(orHere(paths), func(path string) bool {
		dir, _ := os.Stat(path)
		own, err := os.Stat(filepath.Dir(file))
		return err == nil && os.SameFile(dir, own) && lang.IsConfiguration(filepath.Base(file))
	})
	switch {
	case inPaths:
		return paths
	case len(paths) == 0 && hasConfiguration("."):
		return []string{".", file}
	}
	return append(slices.Clone(paths), file)
}
