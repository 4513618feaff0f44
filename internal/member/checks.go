package member

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// StartOptions are what only the caller knows of a start.
type StartOptions struct {
	// Changes are made to the host before the start.
	Changes []change.Change
	// DataSpace is the room that a member without data needs for what its cluster holds, in bytes.
	DataSpace int64
	// Leaving are the units that the same plan removes from the host.
	Leaving []string
}

// CheckStart finds what on the host would keep the member from starting as s. Only a plan that starts or restarts the member calls it,
// so that a run with nothing to change pays nothing.
func (m *Instance) CheckStart(ctx context.Context, s providers.Service, options StartOptions) (change.Notes, error) {
	start := preflight.Start{
		Host: m.Machine, Facts: m.Facts, Manager: m.Manager.Properties(), Spec: m.Spec, Service: s,
		Changes: options.Changes, HasData: m.HasData, DataSpace: options.DataSpace,
		Installed: m.Spec.Program == "" && (s.Program != m.Current.Program || !m.runsForeignProgram()),
		Listeners: hostListeners(m.Manager, s.Container, s.Settings()),
	}
	if m.MovesData(s) {
		// The new directories are checked as for a new member, and the move has checked their space.
		start.HasData, start.DataSpace = false, 0
	}
	if m.changesManager(s) {
		start.Former = hostListeners(m.Machine.Manager(managerOf(m.Current)), m.State.Container, m.CurrentSettings)
	} else if m.Exists() {
		start.Former = hostListeners(m.Manager, m.State.Container, m.CurrentSettings)
	}
	var units []providers.BootUnit
	var portsErr error
	var neighbours errgroup.Group
	neighbours.Go(func() (err error) {
		if units, err = m.otherBootUnits(ctx, start.Listeners, append(options.Leaving, s.Unit, m.Current.Unit)); err == nil {
			portsErr = m.checkPorts(ctx, start.Listeners, start.Former, units)
		}
		return err
	})
	start.BootUnits = func() []providers.BootUnit {
		// If a port is taken, the unit that holds it has been named already.
		if neighbours.Wait() != nil || portsErr != nil {
			return nil
		}
		return units
	}
	notes, err := start.Check(ctx)
	if err := neighbours.Wait(); err != nil {
		return nil, err
	}
	if err != nil && m.State.Guarded && m.State.Defined && !m.HasData && change.ClassOf(err) == change.Refused {
		err = change.DataMissing.Errorf(change.Refused, "%w", err)
	}
	if err := errors.Join(portsErr, err); err != nil {
		return notes, err
	}
	// Only now is the address known to be the host's own, and free.
	return notes, m.checkConnection(ctx, s)
}

// checkConnection refuses a host from which etcdform could not connect to the member.
func (m *Instance) checkConnection(ctx context.Context, s providers.Service) error {
	network, address, _, err := etcd.Endpoint{URL: ownURL(s.DataDir, s.Settings().URLs("listen_client_urls"))}.Target()
	if err == nil {
		err = host.CheckDial(ctx, m.Machine, network, address)
	}
	if errors.Is(err, host.ErrDialForbidden) {
		return change.Refuse("etcdform could not reach the member once it runs: %w", err)
	}
	return nil
}

func (m *Instance) otherBootUnits(ctx context.Context, listeners []spec.Listener, own []string) ([]providers.BootUnit, error) {
	if !m.Manager.Properties().Boots {
		return nil, nil
	}
	var ports []int
	for _, l := range listeners {
		ports = append(ports, l.Port)
	}
	units, err := m.Machine.Systemd().BootUnits(ctx, ports)
	// A container may have the name of a unit that is not the member's.
	return slices.DeleteFunc(units, func(u providers.BootUnit) bool {
		isOwn := slices.Contains(own, strings.TrimSuffix(u.Name, ".service")) && (u.Member || m.Manager.Properties().Isolation == nil)
		return isOwn || (m.Former != nil && u.Name == m.Former.Owner().Unit)
	}), err
}
