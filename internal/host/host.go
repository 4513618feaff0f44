// Package host is the only way to a machine: its files, commands and sockets.
package host

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"time"
)

// Host is a machine, used with the highest privilege that the operator has on
// it. It is safe for concurrent use. Paths are absolute and slash-separated.
// An error wraps fs.ErrNotExist only when the machine itself said that the path
// is absent: a machine that cannot be reached never gives that answer.
type Host interface {
	// Name identifies the machine in messages, and is unique in a run.
	Name() string
	// Facts are gathered once.
	Facts(ctx context.Context) (Facts, error)

	// Stat describes the path itself, not what a link points to.
	Stat(ctx context.Context, path string) (Info, error)
	ReadFile(ctx context.Context, path string) ([]byte, error)
	// ReadDir returns the names in a directory, sorted.
	ReadDir(ctx context.Context, path string) ([]string, error)
	// Digest returns a file's SHA-256 in hexadecimal, computed on the machine.
	Digest(ctx context.Context, path string) (string, error)

	// WriteFile replaces a file atomically and durably. The content is never
	// readable beyond access, and a failure leaves the old file in place.
	// Missing parents are made as by MkdirAll with mode 0755.
	WriteFile(ctx context.Context, path string, content io.Reader, access Access) error
	// MkdirAll makes a directory and gives it access, also when it exists.
	// Missing parents get mode 0755, whatever the umask.
	MkdirAll(ctx context.Context, path string, access Access) error
	// SetAccess follows links.
	SetAccess(ctx context.Context, path string, access Access) error
	// Symlink atomically makes path a link to target, with parents as WriteFile.
	Symlink(ctx context.Context, target, path string) error
	// Rename is durable, and replaces a file or an empty directory.
	Rename(ctx context.Context, from, to string) error
	// RemoveAll succeeds when the path is absent.
	RemoveAll(ctx context.Context, path string) error

	// Run returns a command's standard output. No shell reads the arguments.
	// A command that fails returns an *ExitError, with 127 for a missing
	// program. It is ended after CommandTimeout.
	Run(ctx context.Context, argv ...string) ([]byte, error)
	// Spawn starts a process that outlives this one.
	Spawn(ctx context.Context, d Daemon) error

	// Lock takes the machine's lock, the same one however the machine is
	// reached, and leaves holder there for others to read. It does not wait: a
	// lock that is held, also by this process, gives a *LockedError. The lock
	// outlives ctx, and ends with this process.
	Lock(ctx context.Context, holder string) (*Lock, error)

	// Dial connects from the machine, over "tcp" or "unix".
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// SystemBus opens an unauthenticated D-Bus connection that reaches systemd.
	SystemBus(ctx context.Context) (io.ReadWriteCloser, error)
	// DockerEngine opens a connection that speaks plain HTTP with the machine's
	// own Docker engine. It outlives ctx. The error wraps fs.ErrNotExist where
	// there is no engine, and fs.ErrPermission where it may not be used.
	DockerEngine(ctx context.Context) (net.Conn, error)
}

// CommandTimeout bounds every command.
const CommandTimeout = 5 * time.Minute

// Facts are what does not change during a run.
type Facts struct {
	// OS and Arch are in Go's spelling.
	OS, Arch string
	// Local is true of the machine that etcdform runs on.
	Local bool
	// UID and User are who acts on the machine.
	UID  int
	User string
	// Systemd is true where systemd is the running init.
	Systemd bool
	// Docker is true where an engine seems present. It may not answer.
	Docker bool
	Layout Layout
}

// Info describes a file.
type Info struct {
	Mode     fs.FileMode
	Size     int64
	UID, GID int
	// Link is the target of a symbolic link.
	Link string
	// Stamp differs after any write to the file or replacement of it. It has
	// the same value however the machine is reached.
	Stamp string
}

// Access is a file's permission bits and owner.
type Access struct {
	Mode fs.FileMode
	// Owner is nil to leave the owner alone: for a new file, the acting user.
	Owner *Owner
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Daemon is a detached process.
type Daemon struct {
	Argv []string
	// Env is the whole environment. It never appears in an argument list.
	Env []string
	Dir string
	// Log receives both outputs, appended. It is created with mode 0600.
	Log string
	// As is nil to run as the acting user.
	As *Owner
}

// ExitError is a command that ran and failed.
type ExitError struct {
	Program string
	Code    int
	Stderr  string
}

func (e *ExitError) Error() string {
	if text := strings.TrimSpace(e.Stderr); text != "" {
		return fmt.Sprintf("%s exited with status %d: %s", e.Program, e.Code, text)
	}
	return fmt.Sprintf("%s exited with status %d", e.Program, e.Code)
}

// NotFound is the exit status of a program that is not installed.
const NotFound = 127
