// Package resolve chooses the installer and the service manager for a host.
package resolve

import (
	"context"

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

// Fallback returns the manager that works on every host.
func (m *Machine) Fallback() providers.ServiceManager { return m.managers[providers.Process] }

// Systemd returns the host's systemd, for units that are not members.
func (m *Machine) Systemd() *systemd.Manager { return m.systemd }

// Close ends the providers' connections.
func (m *Machine) Close() {
	m.systemd.Close()
	m.engine.Close()
}
