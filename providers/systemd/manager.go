// Package systemd runs etcd as a systemd unit, driven over D-Bus.
package systemd

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Manager is the providers.ServiceManager of one host's systemd. It is safe for
// concurrent use.
type Manager struct {
	host       host.Host
	bus        *bus
	connecting sync.Once
	// ignored has the directories whose drop-ins do not count.
	ignored sync.Map
}

var _ providers.ServiceManager = (*Manager)(nil)

// New returns a manager that connects when it is first used.
func New(h host.Host) *Manager { return &Manager{host: h, bus: newBus(h)} }

// Connect begins to connect, so that this overlaps with other work. A failure shows
// in the first call that needs systemd.
func (m *Manager) Connect(ctx context.Context) {
	m.connecting.Do(func() { go m.bus.connectEarly(ctx) })
}

// Close drops the connection to systemd.
func (m *Manager) Close() { m.bus.close() }

func (m *Manager) Properties() providers.Properties {
	return providers.Properties{Boots: true, ArmsGuard: true, UnitOptions: true, StopCommand: "systemctl stop", Sandbox: m}
}

func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	return providers.Mark(ctx, m.host, at.marker, on)
}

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

func (m *Manager) Start(ctx context.Context, s providers.Service) error {
	unit := unitName(s)
	st, err := m.bus.status(ctx, unit)
	switch {
	case err != nil:
		return err
	case st.active == "active", st.active == "activating" && st.pid != 0 && (st.restarts == 0 || st.sub == "start-post"):
		return nil
	case st.down():
		err = m.resetFailed(ctx, unit)
	default:
		// A start job would sit out the back-off, or join an attempt that began
		// with the old definition and report its failure.
		err = m.Stop(ctx, s)
	}
	if err != nil {
		return err
	}
	if err := m.refreshUnit(ctx, s); err != nil {
		return err
	}
	return m.requestStart(ctx, unit)
}

func (m *Manager) requestStart(ctx context.Context, unit string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.StartUnitContext(ctx, unit, "replace", nil)
		return err
	})
}

func (m *Manager) Stop(ctx context.Context, s providers.Service) error {
	return m.stopUnit(ctx, unitName(s), "replace")
}

// stopUnit takes the mode of systemd's job.
func (m *Manager) stopUnit(ctx context.Context, unit, mode string) error {
	if err := m.requestStop(ctx, unit, mode); err != nil {
		return err
	}
	// systemd allows the timeout once for SIGTERM, and once more for SIGKILL.
	err := change.PollOften(ctx, 2*providers.StopTimeout+10*time.Second, func() (bool, error) {
		st, err := m.bus.status(ctx, unit)
		if err != nil || (st.down() && !st.hasJob) {
			return true, err
		}
		return false, fmt.Errorf("%s is still %s (%s)", unit, st.active, st.sub)
	})
	if err != nil {
		return err
	}
	return m.resetFailed(ctx, unit)
}

// Remove implements providers.ServiceManager. The unit goes last, so that a
// removal that was cut short still shows as defined.
func (m *Manager) Remove(ctx context.Context, s providers.Service) error {
	unit := unitName(s)
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	if err := m.Stop(ctx, s); err != nil {
		return err
	}
	if err := m.unlink(ctx, unit); err != nil && !isReply(err, "org.freedesktop.systemd1.UnitMasked") {
		return err
	}
	// systemd does not disable a unit that is masked or whose file is gone.
	link := path.Join(unitDirectory, "multi-user.target.wants", unit)
	var group errgroup.Group
	for _, name := range []string{link, at.environment, at.runtime} {
		group.Go(func() error { return m.host.RemoveAll(ctx, name) })
	}
	group.Go(func() error { return m.unmask(ctx, unit) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := m.host.RemoveAll(ctx, at.unit); err != nil {
		return err
	}
	if err := m.bus.reload(ctx); err != nil {
		return err
	}
	return m.resetFailed(ctx, unit)
}

func (m *Manager) requestStop(ctx context.Context, unit, mode string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.StopUnitContext(ctx, unit, mode, nil)
		return unlessNoUnit(err)
	})
}

func (m *Manager) resetFailed(ctx context.Context, unit string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		return unlessNoUnit(c.ResetFailedUnitContext(ctx, unit))
	})
}
