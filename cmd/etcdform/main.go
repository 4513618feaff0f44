// Command etcdform makes hosts match HCL files that describe etcd. Called as
// etcd, etcdctl or etcdutl, it is that program.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/report"
)

func main() {
	if program := builtinProgram(filepath.Base(os.Args[0])); program != nil {
		program()
		return
	}
	undoBuiltinGlobals()
	a := &app{program: os.Args[0], stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.run(a.watchSignals(), os.Args[1:]))
}

const (
	exitFailure = 1
	exitChanges = 2
)

// An exitCode ends a command that has already said why.
type exitCode int

func (c exitCode) Error() string { return "exit status " + strconv.Itoa(int(c)) }

// An app is one invocation of the command.
type app struct {
	program        string
	stdin          io.Reader
	stdout, stderr io.Writer

	vars, varFiles, targets []string
	root, workspace         string
	lockTimeout             time.Duration
	json, verbose, noColor  bool

	// These are also used by the goroutine that handles signals.
	progress              atomic.Pointer[report.Progress]
	jsonAsked, documented atomic.Bool
	// command is the name of the one that runs.
	command atomic.Value
	// delegating is true when a signal needs no word from this program: another one answers it, or nothing is being changed.
	delegating atomic.Bool
	// observeOnly is set by the commands that need no desired state.
	observeOnly bool
	// needsNoFiles is set where the current directory need not hold a configuration.
	needsNoFiles bool
}

// run returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	a.jsonAsked.Store(asksForJSON(args))
	root := a.rootCommand()
	root.SetArgs(args)
	if cmd, _, err := root.Find(args); err == nil {
		a.command.Store(cmd.Name())
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	err = explainHabit(cmd, args, err)
	if !errors.Is(err, etcdform.ErrFailed) || a.json {
		a.printer().Error(err)
	}
	if a.jsonAsked.Load() {
		_ = a.document(a.errorDocument(err))
	}
	return exitFailure
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "etcdform",
		Short: "Install, run and configure etcd from HCL files",
		Long: `etcdform makes hosts match HCL files that describe etcd members and their keys.

A PATH is a file or a directory of *.hcl files. It defaults to the current
directory.`,
		Example: `  etcdform plan cluster.hcl
  etcdform apply cluster.hcl --var etcd_version=3.6.17
  etcdform status cluster.hcl`,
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
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})

	flags := root.PersistentFlags()
	flags.StringArrayVar(&a.vars, "var", nil, "set a variable, as `NAME=VALUE` (repeatable)")
	flags.StringArrayVar(&a.varFiles, "var-file", nil, "read variables from `FILE` (repeatable)")
	flags.StringArrayVar(&a.targets, "target", nil, "work only on the block at `ADDRESS` (repeatable)")
	flags.StringVar(&a.root, "root", "", "keep local files under `DIR`; run plain processes")
	flags.StringVar(&a.workspace, "workspace", record.DefaultWorkspace, "use the workspace `NAME`")
	flags.DurationVar(&a.lockTimeout, "lock-timeout", 0, "wait up to `DURATION` for another run's lock")
	flags.BoolVar(&a.json, "json", false, "print the result as one JSON document")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show every change in full, and a debug log")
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
	return root
}

// asksForJSON reads the flag by itself, since parsing stops at a bad one.
func asksForJSON(args []string) (asked bool) {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if value, ok := strings.CutPrefix(arg, "--json="); ok {
			asked, _ = strconv.ParseBool(value)
		}
		asked = asked || arg == "--json"
	}
	return asked
}

func completePaths(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"hcl"}, cobra.ShellCompDirectiveFilterFileExt
}

// explainHabit replaces the error for an unknown flag that Terraform
// would have taken. The parser's own words for -var=NAME=VALUE repeat the value.
func explainHabit(cmd *cobra.Command, args []string, err error) error {
	if !strings.HasPrefix(err.Error(), "unknown ") {
		return err
	}
	for _, arg := range args {
		switch name, _, _ := strings.Cut(arg, "="); {
		case name == "--":
			return err
		case name == "--auto-approve" || name == "-auto-approve":
			return fmt.Errorf("there is no %s: --yes skips the questions of apply and destroy", name)
		case strings.HasPrefix(name, "-") && cmd.Flag(name[1:]) != nil:
			return fmt.Errorf("%s needs two dashes: write -%[1]s", name)
		}
	}
	return err
}
