// Package resolve chooses the installer and the service manager for a host.
package resolve

import (
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/binary"
	"github.com/etcdform/etcdform/providers/process"
	"github.com/etcdform/etcdform/providers/systemd"
)

// Machine is a host with its providers, for the length of one run.
type Machine struct {
	host.Host
	Binary *binary.Installer

	systemd *systemd.Manager
	process *process.Manager
}

// NewMachine connects to nothing until a provider is used.
func NewMachine(h host.Host, store *release.Store) *Machine {
	return &Machine{Host: h, Binary: binary.New(h, store), systemd: systemd.New(h), process: process.New(h)}
}

// Installer returns the installer that a Choice names.
func (m *Machine) Installer(string) providers.Installer {
	return m.Binary
}

// Manager returns the manager that a Choice names, or nil for an unknown name.
func (m *Machine) Manager(name string) providers.ServiceManager {
	switch name {
	case providers.Systemd:
		return m.systemd
	case providers.Process:
		return m.process
	}
	return nil
}

// Close ends the providers' connections.
func (m *Machine) Close() { m.systemd.Close() }
