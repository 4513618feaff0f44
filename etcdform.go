// Package etcdform makes hosts match HCL files that describe etcd members and
// their data. It is what the etcdform command runs.
//
// [Load] reads the files, and the methods of [Config] act on them. The package
// never reads the working directory, prints, exits or keeps global state. The
// configuration's secrets are removed from all text that it returns, reports or
// logs, except a sensitive output that is asked for by name. It does not link the
// etcd server, so configurations must give a version or a source.
//
// Later versions may add fields to any struct, so name the fields in literals and
// do not compare structs with ==. They may also add values to [Status],
// [EventKind], [NoteKind], [Role], [Health] and [Severity]. Text that is meant for people,
// such as a summary or an error's message, may change.
//
// To apply files that are embedded in a program:
//
//	config, err := etcdform.Load(etcdform.Options{
//		FS: files, Paths: []string{"main.hcl"},
//		CacheDir: "/var/cache/installer", RecordDir: "/var/lib/installer",
//	})
//	if err != nil {
//		return err
//	}
//	result, err := config.Apply(ctx, etcdform.ApplyOptions{})
package etcdform

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/bridge"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/secret"
)

// Options says what to load, and how to run it. [Load] needs only Paths.
type Options struct {
	// FS holds every file that the configuration reads. Nil means the real file
	// system, and then Paths and VarFiles must be absolute.
	FS fs.FS
	// Paths are files, or directories of *.hcl files.
	Paths []string
	// DisplayDir shortens, in messages, the names of the files inside it.
	DisplayDir string
	// Vars win over VarFiles, and later VarFiles over earlier ones.
	Vars     map[string]string
	VarFiles []string
	// LookupEnv is the environment that the configuration sees, such as
	// os.LookupEnv. Nil means an empty one.
	LookupEnv func(name string) (string, bool)
	// ObserveOnly loads the files for Status, Doctor, Ctl, Import and all work on snapshots but a restore. Those then need no
	// variable or file that only the desired state uses, and no Paths.
	// Validate, and the operations that plan or make changes, fail on such a Config.
	ObserveOnly bool

	// Root, an absolute path, keeps everything on this machine under one
	// directory, and runs its members as plain processes.
	Root string
	// CacheDir, an absolute path, keeps downloads between runs. Nothing can be
	// downloaded or unpacked without one.
	CacheDir string
	// RecordDir, an absolute path, keeps the record of what was applied, unless a
	// backend block says where. It defaults to .etcdform beside the files, so with
	// FS one of the two is required.
	RecordDir string
	// Workspace chooses among the backend's records. It defaults to "default".
	Workspace string
	// LockTimeout is how long Apply and Destroy wait for another run's lock. If that
	// is the record's, they then fail with a [*LockedError].
	LockTimeout time.Duration
	// Builtin is the etcd for configurations that name none.
	Builtin *Builtin
	// Storage, from package storage, lets snapshots be restored. It may be nil.
	Storage Storage

	// CommandLine makes messages name the commands and flags of etcdform, in place of this package's methods and options.
	CommandLine bool

	// Logger receives each change and each operation's end at level Info, warnings
	// and steps that failed at Warn, resources and operations that failed at Error,
	// and details at Debug. Nil discards them.
	Logger *slog.Logger
	// Progress receives the events of an operation one at a time, and holds the
	// operation up until it returns. It may be nil.
	Progress func(Event)

	_ struct{}
}

// Builtin is an executable that acts as etcd, etcdctl or etcdutl when it is
// called by that name, as the etcdform command does.
type Builtin struct {
	Path string
	// Version is etcd's, such as "3.6.17".
	Version string

	_ struct{}
}

// Config is a loaded configuration. Each of its operations observes the hosts
// again, and they may run concurrently.
type Config struct {
	options Options
	loaded  *config.Config
	run     run.Options
	secrets secretFilter
}

func init() {
	bridge.Files = func(loaded any) (*config.Config, secret.Filter) {
		c := loaded.(*Config)
		return c.loaded, c.secrets.Filter
	}
}

// Load reads and checks a configuration, and touches no host. A mistake in the
// files is a [*ConfigError].
func Load(o Options) (*Config, error) {
	c, err := load(o)
	return c, newSecretFilter(nil, o.CommandLine).error(err)
}

func load(o Options) (*Config, error) {
	if err := errors.Join(checkAbsolute("Root", o.Root), checkAbsolute("CacheDir", o.CacheDir)); err != nil {
		return nil, err
	}
	builtin, err := o.Builtin.internal()
	if err != nil {
		return nil, err
	}
	workspace := cmp.Or(o.Workspace, record.DefaultWorkspace)
	if err := record.ValidateWorkspace(workspace); err != nil {
		return nil, err
	}
	files := o.files()
	files.Partial = o.ObserveOnly
	loaded, err := run.Load(files)
	if err != nil {
		return nil, err
	}
	secrets := newSecretFilter(loaded.Secrets(), o.CommandLine)
	return &Config{
		options: o,
		loaded:  loaded,
		run: run.Options{
			Root: o.Root, CacheDir: o.CacheDir, RecordDir: o.RecordDir, Workspace: workspace, LockTimeout: o.LockTimeout,
			Builtin: builtin, Logger: secrets.Logger(o.Logger), Hide: secrets.Text,
		},
		secrets: secrets,
	}, nil
}

func (o Options) files() config.Options {
	return config.Options{FS: o.FS, Paths: o.Paths, DisplayDir: o.DisplayDir, Vars: o.Vars, VarFiles: o.VarFiles, Getenv: o.LookupEnv}
}

// Warnings returns what is doubtful in the files, as text with file, line and
// snippet, or "".
func (c *Config) Warnings() string { return c.secrets.Text(c.loaded.Warnings()) }

// Len returns the number of resources.
func (c *Config) Len() int { return len(c.loaded.Blocks) }

// checkAbsolute keeps the working directory out of where files go.
func checkAbsolute(option, path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return fmt.Errorf("the path in Options.%s must be absolute, and is %q", option, path)
	}
	return nil
}

func (b *Builtin) internal() (*release.Builtin, error) {
	if b == nil {
		return nil, nil
	}
	version, err := semver.NewVersion(b.Version)
	if err != nil {
		return nil, fmt.Errorf("version of the built-in etcd: %w", err)
	}
	return &release.Builtin{Path: b.Path, Version: *version}, nil
}
