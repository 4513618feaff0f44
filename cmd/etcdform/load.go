package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/report"
	"github.com/etcdform/etcdform/internal/review"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/storage"
)

// withConfig is the RunE of a command whose arguments are the paths of the configuration.
func (a *app) withConfig(run func(*cobra.Command, *etcdform.Config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, paths []string) error {
		config, err := a.load(paths)
		if err != nil {
			return err
		}
		return run(cmd, config)
	}
}

// load reads the configuration at paths and prints its warnings.
func (a *app) load(paths []string) (*etcdform.Config, error) {
	options, err := a.options(paths)
	if err != nil {
		return nil, err
	}
	// With --json no summary for people follows, so the progress has to say why a step failed.
	progress := report.NewProgress(a.stream(a.stderr), report.ProgressOptions{Screen: screen(a.stderr), Verbose: a.verbose, Causes: a.json})
	a.progress.Store(progress)
	handle := withCrashPoints(progress.Handle)
	options.Progress = func(e etcdform.Event) {
		if e.Kind == etcdform.LockAwaited {
			a.tell(fmt.Sprintf("Waiting up to %s: %s", a.lockTimeout, e.Text))
			return
		}
		handle(e)
	}
	if a.verbose {
		options.Logger = slog.New(slog.NewTextHandler(progress, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	config, err := etcdform.Load(options)
	if err != nil {
		if at := slices.IndexFunc(paths, review.IsPlan); at >= 0 {
			return nil, fmt.Errorf("%s is a saved plan, not a configuration: run `etcdform apply --plan %s`", paths[at], sh.QuoteIfNeeded(paths[at]))
		}
		return nil, err
	}
	a.showWarnings(config.Warnings())
	return config, nil
}

// showWarnings prints the files' warnings, if there are any, and a blank line.
func (a *app) showWarnings(warnings string) {
	if warnings != "" {
		a.printer().Diagnostics(warnings)
		fmt.Fprintln(a.stderr)
	}
}

func (a *app) options(paths []string) (o etcdform.Options, err error) {
	o.LookupEnv, o.Workspace, o.LockTimeout, o.ObserveOnly = os.LookupEnv, a.workspace, a.lockTimeout, a.observeOnly
	// Absolute paths need no working directory, and it may have been removed.
	o.DisplayDir, _ = os.Getwd()
	if !a.needsNoFiles {
		paths = orHere(paths)
	}
	if o.Paths, err = absolute(paths); err != nil {
		return o, err
	}
	if o.VarFiles, err = absolute(a.varFiles); err != nil {
		return o, err
	}
	if o.Vars, err = parseVars(a.vars); err != nil {
		return o, err
	}
	if o.Root, err = a.rootDir(); err != nil {
		return o, err
	}
	if o.CacheDir, err = cacheDir(); err != nil {
		return o, err
	}
	o.Storage, o.CommandLine = storage.New(), true
	o.Builtin, err = builtinEtcd()
	return o, err
}

func orHere(paths []string) []string {
	if len(paths) == 0 {
		return []string{"."}
	}
	return paths
}

func absolute(paths []string) ([]string, error) {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		// An unset shell variable must not come to mean the current directory.
		if path == "" {
			return nil, errors.New("a path on the command line is empty")
		}
		var err error
		if resolved[i], err = filepath.Abs(path); err != nil {
			return nil, fmt.Errorf("resolve %s: %w", path, err)
		}
	}
	return resolved, nil
}

func parseVars(assignments []string) (map[string]string, error) {
	vars := map[string]string{}
	for i, assignment := range assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			// What was given may be a secret without its name.
			which := "--var"
			if len(assignments) > 1 {
				which = fmt.Sprintf("--var %d of %d", i+1, len(assignments))
			}
			return nil, fmt.Errorf("%s needs a name and a value: write --var NAME=VALUE", which)
		}
		vars[name] = value
	}
	return vars, nil
}

// observing is withConfig for a command that needs no desired state.
func (a *app) observing(run func(*cobra.Command, *etcdform.Config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, paths []string) error {
		a.observeOnly = true
		return a.withConfig(run)(cmd, paths)
	}
}
