// Package providers defines how etcd is installed and run on a host. Its
// subpackages implement the two interfaces. None of it is a stable API.
package providers

import (
	"context"
	"net/netip"
	"path"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// The names that install_method and service_manager take.
const (
	Auto    = "auto"
	None    = "none"
	Binary  = "binary"
	Docker  = "docker"
	Systemd = "systemd"
	Process = "process"
)

// A ServiceManager runs etcd on one host.
type ServiceManager interface {
	LogReader

	Properties() Properties

	// Observe needs only the service's Name and Unit.
	Observe(ctx context.Context, s Service) (State, error)

	// Define returns the changes that make the next start use s. They leave a
	// running process alone.
	Define(ctx context.Context, s Service) ([]change.Change, error)

	// Start starts a defined service that is not running, and does not wait for
	// it to serve: a member is not ready until its peers have started too. It brings
	// the definition up to this etcdform's template, which Define alone does not.
	Start(ctx context.Context, s Service) error

	// Stop returns once the process has ended. Stopping twice is no error.
	Stop(ctx context.Context, s Service) error

	// Remove stops the service and removes its definition, but never its data.
	Remove(ctx context.Context, s Service) error

	// Guard keeps the service from starting without its data, whoever starts it,
	// or lifts that guard.
	Guard(ctx context.Context, s Service, on bool) error

	// Log returns the end of the service's output.
	Log(ctx context.Context, s Service) (string, error)

	// Tool runs a program that is installed beside the service's etcd, with the
	// service's data directory in reach, and returns its standard output. Its
	// errors are those of Host.Run.
	Tool(ctx context.Context, s Service, program string, args ...string) ([]byte, error)
}

// Properties are all that callers may know of how service managers differ.
type Properties struct {
	// Boots is true when services start again after a crash or a reboot.
	Boots bool
	// ArmsGuard is true when a service arms its own guard once it first serves.
	ArmsGuard bool
	// UnitOptions is true when the manager takes Service.UnitOptions.
	UnitOptions bool
	// StopCommand and ExecCommand are shell commands for operators, which take a Unit. Either may be empty.
	StopCommand, ExecCommand string
	// Isolation is nil when services use the host's files and network directly.
	Isolation Isolation
	// Sandbox is nil when services have all the rights of their user and its primary group, and no others.
	Sandbox Sandbox
}

// Isolation translates the addresses and paths inside a container into the host's.
type Isolation interface {
	// Address returns where the host reaches a TCP listener in the first of the units that runs. The answer holds for one start.
	Address(ctx context.Context, listen string, units ...string) (string, error)
	// Published returns the fixed TCP addresses that a container with its own network takes on the host.
	Published(c Container) []netip.AddrPort
	// HostPath finds a foreign container's "data", "log" or "configuration". It refuses a path that would be lost with the container.
	HostPath(unit string, state State, what, inside string) (string, error)
}

// StopTimeout is how long etcd gets to end by itself. With a watch open it takes
// as long as the server's request timeout.
const StopTimeout = 60 * time.Second

// A Mount shows the host's Source at a container's Target. The tags are the format of container.json.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable,omitempty"`
}

// Behind returns the mount that a container's path lies in, and the same path on
// the host. Both are zero for a path in the container's own files.
func Behind(mounts []Mount, target string) (in Mount, source string) {
	for _, m := range mounts {
		if host.Within(target, m.Target) && len(m.Target) > len(in.Target) {
			in, source = m, path.Join(m.Source, strings.TrimPrefix(target, m.Target))
		}
	}
	return in, source
}

// State is what a manager sees of a service.
type State struct {
	// Defined is true when there is a unit, container or the like.
	Defined bool
	// Foreign is true when etcdform did not write that definition.
	Foreign bool
	// Enabled is true when the service would start at boot.
	Enabled bool
	Guarded bool

	// Running is true while the process exists, ready or not.
	Running bool
	// Starting is true while the manager is about to run the process.
	Starting bool
	// Crashed is true when the process ended by itself, also when the manager
	// is going to try again.
	Crashed bool
	// Instance differs for each start.
	Instance string
	// PID is the process's ID on the host, where /proc shows its program.
	PID int

	// Argv, Env and User are what the running process started with, or else
	// what the definition says, as far as that is known.
	Argv []string
	Env  []string
	User string
	// Image, Container and Mounts are a container's. WorkDir is a container's, or a foreign unit's.
	Image     string
	Container Container
	Mounts    []Mount
	WorkDir   string
	// Tainted says why the process may not match its arguments and environment,
	// such as a file that had been edited when it started.
	Tainted string
}

// Abs makes a path absolute as the process would.
func (s State) Abs(p string) string {
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join("/", s.WorkDir, p)
}
