package providers

import (
	"context"
	"net/netip"
)

// A Sandbox confines services that use the host's files and network. They run with their user's groups, and without root's
// capabilities, but may listen on any port.
type Sandbox interface {
	// Limits observes what the next start of s would be confined to. It refuses a host that cannot run the sandbox.
	Limits(ctx context.Context, s Service) (Limits, error)
}

// Limits are what a sandbox adds to, and takes from, the rights of a service's user.
type Limits struct {
	// Group replaces the user's primary group, if set. Groups are added to the user's own.
	Group  string
	Groups []string
	// ReadsAll is true when the service may read any file, whatever its owner and mode.
	ReadsAll bool
	// Hidden directories seem empty. ReadOnly and NoExec hold down to a path in Writable or Executable.
	Hidden, ReadOnly, NoExec []Restriction
	Writable, Executable     []string
	// Reads are the manager's own files that the service's user must be able to read.
	Reads []string
	// Offline is the setting that cuts the service off from the host's network, if any.
	Offline string
	// Uncertain is a setting whose effect on the service's files or addresses cannot be foreseen, if any.
	Uncertain string
	// Withheld are the names of the host's variables that the service does not get.
	Withheld []string
}

// A Restriction applies to Path and all below it. Cause names the setting, and where that is made.
type Restriction struct{ Path, Cause string }

// A BootUnit is something that the host starts at boot.
type BootUnit struct {
	Name string
	// Member is true when etcdform wrote the unit.
	Member    bool
	Argv, Env []string
	// Sockets are the TCP addresses that the host listens on for the unit.
	Sockets []netip.AddrPort
	// DisableCommand stops the unit, and keeps it from starting at boot.
	DisableCommand string
}
