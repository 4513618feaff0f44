// Package resolve chooses the installer and the service manager for a host.
package resolve

import (
	"context"
	"fmt"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
	"github.com/etcdform/etcdform/providers/docker"
	"github.com/etcdform/etcdform/providers/process"
	"github.com/etcdform/etcdform/providers/systemd"
)

// Machine is a host with its providers, for the length of one run.
type Machine struct {
	host.Host
	Binary *binary.Installer
	// Claim makes sure that this run holds the host's lock. It is nil in a run
	// that changes nothing.
	Claim func(context.Context) error

	engine   *docker.Engine
	images   *docker.Installer
	systemd  *systemd.Manager
	managers map[string]providers.ServiceManager
}

// NewMachine connects to nothing until a provider is used. getenv, which may be
// nil, finds Docker's configuration on the operator's machine.
func NewMachine(h host.Host, store *release.Store, getenv func(string) (string, bool)) *Machine {
	engine, units := docker.NewEngine(h), systemd.New(h)
	return &Machine{
		Host: h, Binary: binary.New(h, store), images: docker.NewInstaller(engine, store.BuiltinVersion(), getenv), engine: engine, systemd: units,
		managers: map[string]providers.ServiceManager{
			providers.Systemd: units,
			providers.Process: process.New(h),
			providers.Docker:  docker.NewManager(engine),
		},
	}
}

// Installer returns the installer that a Choice names.
func (m *Machine) Installer(name string) providers.Installer {
	if name == providers.Docker {
		return m.images
	}
	return m.Binary
}

// Manager returns the manager that a Choice names, or nil for an unknown name.
func (m *Machine) Manager(name string) providers.ServiceManager { return m.managers[name] }

// Systemd returns the host's systemd, for units that are not members.
func (m *Machine) Systemd() *systemd.Manager { return m.systemd }

// Docker returns the host's engine, for containers that are not members.
func (m *Machine) Docker() *docker.Engine { return m.engine }

// Close ends the providers' connections.
func (m *Machine) Close() {
	m.systemd.Close()
	m.engine.Close()
}

// Request is what is known before the choice. Empty and "auto" leave it open.
type Request struct {
	Installer, Manager string
	// Existing is the manager that already has the member.
	Existing string
	// MayMove lets the choice differ from Existing.
	MayMove bool
	// Declared are the methods of the host's installations that the member could use.
	Declared []string
}

// Choice is an installer, a manager and why.
type Choice struct {
	Installer, Manager, Reason string
}

// Choose decides from the request and the host's facts alone.
func Choose(r Request, f host.Facts) (Choice, error) {
	r.Installer = r.installer()
	c := Choice{Installer: r.Installer}
	switch {
	case IsExplicit(r.Manager):
		c.Manager, c.Reason = r.Manager, "set in the files"
	case r.Installer == providers.Docker:
		c.Manager, c.Reason = providers.Docker, "etcd is installed as an image"
	case r.Existing != "":
		c.Manager, c.Reason = r.Existing, "already has this member"
	case f.Local && f.UID != 0:
		c.Manager, c.Reason = providers.Process, "this run is not root"
	case f.Layout.Root != "":
		c.Manager, c.Reason = providers.Process, "every path is kept under "+f.Layout.Root
	case f.Systemd:
		c.Manager, c.Reason = providers.Systemd, "detected"
	case f.Local:
		c.Manager, c.Reason = providers.Process, "systemd does not run here"
	case f.Docker && r.Installer != providers.Binary:
		c.Manager, c.Reason = providers.Docker, "detected; the host has no systemd"
	case f.Docker:
		return c, change.Refuse(`the host has Docker but no systemd to run a binary: leave install_method out, ` +
			`or set service_manager = "process" for a member that does not survive a reboot`)
	default:
		return c, change.Refuse(`the host runs neither systemd nor Docker: install one, ` +
			`or set service_manager = "process" for a member that does not survive a reboot`)
	}
	if !IsExplicit(c.Installer) {
		c.Installer = providers.Binary
		if c.Manager == providers.Docker {
			c.Installer = providers.Docker
		}
	}
	return c, c.check(r, f)
}

// installer lets the host's only kind of installation decide for a member that names none.
func (r Request) installer() string {
	onlyImages := len(r.Declared) > 0 && !slices.ContainsFunc(r.Declared, func(method string) bool { return method != providers.Docker })
	switch {
	case IsExplicit(r.Installer) && r.Installer != providers.None:
		return r.Installer
	case onlyImages && (!IsExplicit(r.Manager) || r.Manager == providers.Docker):
		return providers.Docker
	}
	return providers.Auto
}

// IsExplicit reports whether the files choose an installer or a manager.
func IsExplicit(name string) bool { return name != "" && name != providers.Auto }

func (c Choice) check(r Request, f host.Facts) error {
	switch {
	case r.Existing != "" && c.Manager != r.Existing && !r.MayMove:
		return change.Refuse(`the member runs under %s, and etcdform does not move it to %s: keep service_manager = %q, `+
			`or apply action = "delete" first, which keeps the data`,
			r.Existing, c.Manager, r.Existing)
	case c.Installer == providers.Binary && c.Manager == providers.Docker:
		return change.Refuse("a binary installation cannot run under Docker: leave install_method out")
	case c.Manager != providers.Systemd:
		return nil
	case f.UID != 0:
		return change.Refuse(`systemd units need root: run etcdform with sudo, or set service_manager = "process"`)
	case f.Layout.Root != "":
		return change.Refuse(hint.Root+" keeps every path under %s, which a systemd unit cannot be: "+
			"leave out "+hint.Root+" or the choice of systemd", f.Layout.Root)
	case !f.Systemd:
		return change.Refuse(`systemd does not run on this host: use etcd_service or etcd_service_manager without service_manager, ` +
			`and etcdform chooses a manager that does`)
	}
	return nil
}

// Explain is the choice as the plan states it.
func (c Choice) Explain(v semver.Version) string {
	text := fmt.Sprintf("etcd %s, service manager: %s (%s)", v, c.Manager, c.Reason)
	if c.Manager == providers.Process {
		text += "; a plain process does not survive a reboot"
	}
	return text
}
