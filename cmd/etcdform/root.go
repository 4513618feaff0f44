package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/record"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "etcdform",
		Short: "Install, run and configure etcd from HCL files",
		Long: `etcdform makes hosts match HCL files that describe etcd members and their keys.

A PATH is a file or a directory of *.hcl files. It defaults to the current
directory.

Results go to stdout. Progress, warnings and errors go to stderr. Secrets of
four bytes or more are shown as (sensitive). The exit code is 0 for success,
also if blocks are waiting, and 1 for a failure or an interruption.

After Ctrl-C or SIGTERM no new change starts, and etcdform reports what it has
done. A second one exits at once. Either way, the next run finishes the work.

For a user who is not root, --root defaults to $XDG_DATA_HOME/etcdform
(~/.local/share/etcdform). Downloads are kept in $XDG_CACHE_HOME/etcdform
(~/.cache/etcdform).

Called as etcd, etcdctl or etcdutl, through a link, etcdform is that program.`,
		Example: `  etcdform init ops@10.0.0.11 ops@10.0.0.12 ops@10.0.0.13
  etcdform plan
  etcdform apply
  etcdform status`,
		Version:       etcdform.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not turn a trial into the real thing.
			if cmd.Flags().Changed("root") && a.root == "" {
				return errors.New("--root is empty; it needs a directory")
			}
			if a.lockTimeout < 0 {
				return errors.New("--lock-timeout must not be negative")
			}
			return record.ValidateWorkspace(a.workspace)
		},
	}
	// The lists of flags in every command's help must fit into 80 columns.
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	// Declared late, as cobra would, it would take the next argument for its value.
	root.InitDefaultHelpFlag()
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(explainFlagError)

	flags := root.PersistentFlags()
	flags.StringArrayVar(&a.vars, "var", nil, "set a variable, as `NAME=VALUE` (repeatable)")
	flags.StringArrayVar(&a.varFiles, "var-file", nil, "read variables from `FILE` (repeatable)")
	flags.StringArrayVar(&a.targets, "target", nil, "work only on the block at `ADDRESS`, and on what it depends on (repeatable)")
	flags.StringVar(&a.root, "root", "", "keep local files under `DIR`; run plain processes")
	flags.StringVar(&a.workspace, "workspace", record.DefaultWorkspace, "use the record of the workspace `NAME`")
	flags.DurationVar(&a.lockTimeout, "lock-timeout", 0, "wait up to `DURATION` for another run's lock")
	flags.BoolVar(&a.json, "json", false, "print the result as one JSON document")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show all details, and a debug log")
	flags.BoolVar(&a.noColor, "no-color", false, "print no colour (as does setting NO_COLOR)")
	cobra.CheckErr(root.MarkPersistentFlagDirname("root"))
	cobra.CheckErr(root.MarkPersistentFlagFilename("var-file", "hcl"))

	root.AddCommand(
		a.initCommand(), a.importCommand(), a.outputCommand(),
		a.validateCommand(), a.fmtCommand(), a.planCommand(), a.applyCommand(),
		a.statusCommand(), a.destroyCommand(), a.ctlCommand(), a.snapshotCommand(), a.defragCommand(),
		a.memberCommand(), a.logsCommand(), a.doctorCommand(), a.watchCommand(),
		a.workspaceCommand(), a.unlockCommand(), a.versionCommand(),
	)
	addCobraCommands(root)
	return root
}
