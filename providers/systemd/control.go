package systemd

import (
	"context"
	"fmt"
	"path"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/providers"
)

// Start implements providers.ServiceManager.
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
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.StartUnitContext(ctx, unit, "replace", nil)
		return err
	})
}

// Stop implements providers.ServiceManager.
func (m *Manager) Stop(ctx context.Context, s providers.Service) error {
	unit := unitName(s)
	err := m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		_, err := c.StopUnitContext(ctx, unit, "replace", nil)
		return unlessNoUnit(err)
	})
	if err != nil {
		return err
	}
	// systemd allows the timeout once for SIGTERM, and once more for SIGKILL.
	err = change.PollOften(ctx, 2*providers.StopTimeout+10*time.Second, func() (bool, error) {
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

func (m *Manager) resetFailed(ctx context.Context, unit string) error {
	return m.bus.call(ctx, func(ctx context.Context, c *connection) error {
		return unlessNoUnit(c.ResetFailedUnitContext(ctx, unit))
	})
}
