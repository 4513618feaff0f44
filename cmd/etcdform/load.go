package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/report"
	"github.com/etcdform/etcdform/internal/review"
	"github.com/etcdform/etcdform/internal/sh"
	"github.com/etcdform/etcdform/storage"
)

type validateDocument struct {
	Format int  `json:"format"`
	Valid  bool `json:"valid"`
	Count  int  `json:"resource_count"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "validate [PATH...]",
		Short:             "Check the files, touching no host",
		ValidArgsFunction: completePaths,
		RunE: a.withConfig(func(_ *cobra.Command, config *etcdform.Config) error {
			if err := config.Validate(etcdform.ApplyOptions{Targets: a.targets}); err != nil {
				return err
			}
			if a.json {
				return a.document(validateDocument{Format: etcdform.Format, Valid: true, Count: config.Len()})
			}
			a.printer().Valid(config.Len())
			return nil
		}),
	}
}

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
	progress := report.NewProgress(a.stream(a.stderr), screen(a.stderr), a.verbose)
	a.progress.Store(progress)
	handle := withCrashPoints(progress.Handle)
	options.Progress = func(e etcdform.Event) {
		if e.Kind == etcdform.LockAwaited {
			// The holder's words are another machine's, and must not steer the terminal.
			a.tell(fmt.Sprintf("Waiting up to %s: %s", a.lockTimeout, strings.Trim(strconv.Quote(e.Text), `"`)))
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
	if warnings := config.Warnings(); warnings != "" {
		a.printer().Diagnostics(warnings)
		fmt.Fprintln(a.stderr)
	}
	return config, nil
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

// rootDir returns where local files go. Empty means the system's own places.
func (a *app) rootDir() (string, error) {
	if a.root != "" {
		return filepath.Abs(a.root)
	}
	if os.Geteuid() == 0 {
		return "", nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "etcdform"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil || !filepath.IsAbs(home) {
		return "", errors.New("there is no home directory to keep etcd in: set HOME or XDG_DATA_HOME, or give --root DIR")
	}
	return filepath.Join(home, ".local", "share", "etcdform"), nil
}

func cacheDir() (string, error) {
	if cache, err := os.UserCacheDir(); err == nil && filepath.IsAbs(cache) && hasHome() {
		return filepath.Join(cache, "etcdform"), nil
	}
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), "etcdform-cache-"+strconv.Itoa(os.Geteuid())))
	if err != nil {
		return "", err
	}
	// Anyone can take a name in the temporary directory, and programs are
	// installed from this one.
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%w; set XDG_CACHE_HOME to a directory for downloads", err)
	}
	if info, err := os.Lstat(dir); err != nil || !isPrivateDir(info) {
		return "", fmt.Errorf("%s is not a private directory of this user; set XDG_CACHE_HOME to one for downloads", dir)
	}
	return dir, nil
}

// hasHome is false for system accounts, whose HOME often names nothing.
func hasHome() bool {
	_, err := os.Stat(os.Getenv("HOME"))
	return err == nil || os.Getenv("XDG_CACHE_HOME") != ""
}

func isPrivateDir(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && info.Mode().Perm()&0o022 == 0 && int(stat.Uid) == os.Geteuid()
}
