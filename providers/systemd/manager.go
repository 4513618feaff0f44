// Package systemd runs etcd as a systemd unit, driven over D-Bus.
package systemd

import (
	"context"
	"path"
	"sync"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Manager is the providers.ServiceManager of one host's systemd. It is safe for
// concurrent use.
type Manager struct {
	host host.Host
	bus  *bus
	// users maps numeric IDs to names.
	users sync.Map
}

var _ providers.ServiceManager = (*Manager)(nil)

// New returns a manager that connects when it is first used.
func New(h host.Host) *Manager { return &Manager{host: h, bus: newBus(h)} }

// Connect begins to connect, so that this overlaps with other work. A failure shows
// in the first call that needs systemd.
func (m *Manager) Connect(ctx context.Context) {
	go func() { _ = m.bus.query(ctx, func(context.Context, *connection) error { return nil }) }()
}

// Close drops the connection to systemd.
func (m *Manager) Close() { m.bus.close() }

// Properties implements providers.ServiceManager.
func (m *Manager) Properties() providers.Properties {
	return providers.Properties{Boots: true, ArmsGuard: true, UnitOptions: true, StopCommand: "systemctl stop"}
}

// Guard implements providers.ServiceManager.
func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	return providers.Mark(ctx, m.host, at.marker, on)
}

// Tool implements providers.ServiceManager.
func (m *Manager) Tool(ctx context.Context, s providers.Service, program string, args ...string) ([]byte, error) {
	return m.host.Run(ctx, append([]string{path.Join(path.Dir(s.Program), program)}, args...)...)
}

const unitDirectory = "/etc/systemd/system"

// places are where one service's files are on the host.
type places struct {
	unit, environment, marker string
	runtime                   string
	// started lasts as long as the process, and holds the two copies.
	started, unitCopy, configCopy string
}

func (m *Manager) locate(ctx context.Context, s providers.Service) (places, error) {
	if err := checkNames(s); err != nil {
		return places{}, err
	}
	facts, err := m.host.Facts(ctx)
	return placesOf(facts.Layout, s), err
}

func placesOf(layout host.Layout, s providers.Service) places {
	started := path.Join(layout.Runtime(s.Name), "started")
	return places{
		unit:        path.Join(unitDirectory, unitName(s)),
		environment: path.Join(layout.Member(s.Name), "environment"),
		marker:      providers.Marker(layout, s),
		runtime:     layout.Runtime(s.Name),
		started:     started,
		unitCopy:    path.Join(started, "unit"),
		configCopy:  path.Join(started, "config"),
	}
}

func unitName(s providers.Service) string { return s.Unit + ".service" }
