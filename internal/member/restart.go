package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/providers"
)

// Checks are the caller's parts of a restart. Either may be nil.
type Checks struct {
	// BeforeStop is the last thing before the stop. Its error calls the restart off.
	BeforeStop func(context.Context) error
	// AfterStart follows once the member serves. Its error rolls the member back.
	AfterStart func(context.Context) error
}

// Restart replaces the member's process with one of s, and waits for it. A
// member that does not come back is rolled back, unless the cluster's
// version has moved past that. The caller has made sure that the cluster can
// spare the member.
func (m *Instance) Restart(ctx context.Context, s providers.Service, wait WaitOptions, checks Checks) error {
	previous := m.Previous(s)
	var calledOff error
	err := m.replace(ctx, s, func(ctx context.Context) error {
		if checks.BeforeStop != nil {
			calledOff = checks.BeforeStop(ctx)
		}
		return calledOff
	})
	switch {
	case calledOff != nil && previous != nil && m.CanDefineLive(*previous):
		return errors.Join(calledOff, m.Redefine(context.WithoutCancel(ctx), *previous))
	case calledOff != nil:
		return calledOff
	case err != nil:
		return m.rollBack(ctx, previous, wait, err)
	}
	if err := m.AwaitOrRollBack(ctx, s, previous, wait); err != nil || checks.AfterStart == nil {
		return err
	}
	if err := checks.AfterStart(ctx); err != nil {
		return m.rollBack(ctx, previous, wait, err)
	}
	return nil
}

// AwaitOrRollBack is Await for a member that may have an earlier definition to
// return to.
func (m *Instance) AwaitOrRollBack(ctx context.Context, s providers.Service, previous *providers.Service, wait WaitOptions) error {
	err := m.Await(ctx, s, wait)
	if err == nil || change.ClassOf(err) == change.Waiting {
		return err
	}
	return m.rollBack(ctx, previous, wait, err)
}

// Previous is the definition that last ran, if the member has been given
// another since.
func (m *Instance) Previous(s providers.Service) *providers.Service { return m.describe(s).Previous }

// KeepPrevious makes the definition that a stopped member last ran with the
// one to roll back to. For a member that runs, its process tells.
func (m *Instance) KeepPrevious() {
	if d := m.Description; d != nil && d.Previous == nil && !m.State.Running && m.State.Defined && m.State.Guarded && m.HasData && !m.Relocated {
		last := d.Service
		last.Manual = false
		d.Previous = &last
	}
}

// Replace is Restart without the wait, and so without a rollback.
func (m *Instance) Replace(ctx context.Context, s providers.Service) error {
	return m.replace(ctx, s, nil)
}

// replace calls beforeStop, if it is not nil, when all that can be done beside the old process is done.
func (m *Instance) replace(ctx context.Context, s providers.Service, beforeStop func(context.Context) error) error {
	// An interrupt between the stop and the start would leave the member down.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*providers.StopTimeout)
	defer cancel()
	live := m.CanDefineLive(s)
	if live {
		// A full disk or the like shows now, while the member still serves.
		if err := m.Redefine(ctx, s); err != nil {
			return err
		}
	}
	if beforeStop != nil {
		if err := beforeStop(ctx); err != nil {
			return err
		}
	}
	change.Report(ctx, change.Progress{Text: "stopping " + m.Current.Unit})
	if err := m.Stop(ctx); err != nil {
		return err
	}
	if live {
		return m.Manager.Start(ctx, s)
	}
	return m.StartAs(ctx, s)
}

func (m *Instance) rollBack(ctx context.Context, previous *providers.Service, wait WaitOptions, cause error) error {
	if previous == nil || ctx.Err() != nil {
		return cause
	}
	if err := m.checkGoingBack(ctx, *previous, cause); err != nil {
		return err
	}
	change.Report(ctx, change.Progress{Text: "rolling back " + previous.Unit})
	// A step that failed before the stop has left the old process running.
	state, err := m.Manager.Observe(ctx, m.Current)
	m.running = nil
	switch {
	case err != nil:
	case state.Running && sameDefinition(state.Env, previous.Env) && m.State.Instance == state.Instance:
		err = m.Redefine(ctx, *previous)
	default:
		err = m.replace(ctx, *previous, nil)
	}
	if err == nil {
		err = m.Await(ctx, *previous, wait)
	}
	if err != nil && change.ClassOf(err) != change.Waiting {
		return fmt.Errorf("%w\nThe rollback failed too: %s", cause, err.Error())
	}
	return rolledBack{cause: cause}
}

// checkGoingBack adds to a failure that the cluster's version has moved past the etcd to roll back to, if it has.
func (m *Instance) checkGoingBack(ctx context.Context, previous providers.Service, cause error) error {
	settings := previous.Settings()
	_, cluster := probe.Peers(ctx, m.Access(ctx, settings), settings, false).Versions()
	if cluster != nil && previous.Version.Major != 0 && planner.Minor(previous.Version).LessThan(planner.Minor(*cluster)) {
		return fmt.Errorf("%w\nIt cannot go back to etcd %s, since the cluster's version is %d.%d by now",
			cause, previous.Version, cluster.Major, cluster.Minor)
	}
	return nil
}

// ForceNew makes the member the only one of its cluster, with the data that it
// has. The flag is in its definition only while nothing but etcdform can start it.
func (m *Instance) ForceNew(ctx context.Context, forced, normal providers.Service) error {
	forced.Manual = true
	err := m.replace(ctx, forced, nil)
	if err == nil {
		err = m.Await(ctx, forced, WaitOptions{})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.Spec.Timeout+time.Minute)
	defer cancel()
	if err == nil {
		err = m.amend(ctx, func(d *Description) { d.Forced = true })
	}
	m.running = nil
	if err := errors.Join(err, m.replace(ctx, normal, nil)); err != nil {
		return err
	}
	return m.Await(ctx, normal, WaitOptions{})
}

// ForgetPrevious leaves a stopped member with no earlier definition to roll back to,
// as when its data has been replaced.
func (m *Instance) ForgetPrevious() {
	m.running = nil
	if m.Description != nil {
		m.Description.Previous = nil
	}
}
