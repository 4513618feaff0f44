// Command etcdform makes hosts match HCL files that describe etcd. Called as
// etcd, etcdctl or etcdutl, it is that program.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform"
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
	// command is the name of the command that runs.
	command atomic.Pointer[string]
	// changing is true while an operation makes changes.
	changing atomic.Bool

	// observeOnly is set by the commands that need no desired state.
	observeOnly bool
	// needsNoFiles is set where the current directory need not hold a configuration.
	needsNoFiles bool
}

// run returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	found, _, _ := root.Find(args) // Execute reports an unknown command.
	a.command.Store(new(found.Name()))
	a.jsonAsked.Store(asksForJSON(args))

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
