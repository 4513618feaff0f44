package member

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// checkPorts refuses listeners that another program holds. former are the member's own so far.
func (m *Instance) checkPorts(ctx context.Context, desired, former []spec.Listener, units []providers.BootUnit) error {
	if !m.State.Running && !m.State.Starting {
		former = nil
	}
	held, err := preflight.HeldPorts(ctx, m.Machine, desired, former)
	if err != nil || len(held) == 0 {
		return err
	}
	// A member that its manager keeps restarting holds its ports now and then.
	if now, err := m.Manager.Observe(ctx, m.Current); err != nil || now.Instance != m.State.Instance || now.Running != m.State.Running {
		return err
	}
	others, err := Describe(ctx, m.Machine)
	if err != nil {
		return err
	}
	held = slices.CompactFunc(held, func(a, b preflight.Held) bool { return a.Port == b.Port })
	advice := ""
	if m.Spec.Cluster != "" && foreign.CanFind(m.Facts) {
		advice = ImportAdvice
	}
	refusals := parallel.Map(held, func(p preflight.Held) error {
		p.Setting = m.portAttribute(p.Setting)
		for _, other := range others {
			s := other.Service
			taken := hostListeners(m.Machine.Manager(other.Manager), s.Container, s.Settings())
			if !other.Removed && s.Name != m.Spec.Name && slices.ContainsFunc(taken, p.Overlaps) {
				return change.Refuse("port %d (%s in %s) is in use by member %s on %s: choose another port, "+
					"or first move or remove that member in an apply of its own (a service takes action = \"delete\")",
					p.Port, p.Listener, p.Setting, s.Name, m.Machine.Name())
			}
		}
		return p.Refusal(ctx, m.Machine, units, advice)
	})
	// One etcd has both ports.
	adopts := func(err error) bool { return advice != "" && strings.Contains(err.Error(), advice) }
	return errors.Join(slices.CompactFunc(refusals, func(a, b error) bool { return adopts(a) && adopts(b) })...)
}

// portAttribute is what the files choose a listener's port with. A cluster derives its members' URLs.
func (m *Instance) portAttribute(setting string) string {
	if attribute := spec.PortAttributes[setting]; attribute != "" && m.Spec.Cluster != "" && !m.Spec.Settings.Has(setting) {
		return attribute
	}
	return setting
}

// hostListeners are the addresses of the host that a member takes. manager is nil if only a newer etcdform knows it.
func hostListeners(manager providers.ServiceManager, c providers.Container, settings flags.Settings) (all []spec.Listener) {
	if manager == nil || manager.Properties().Isolation == nil || !bridged(c) {
		return spec.Listeners(settings)
	}
	for _, address := range manager.Properties().Isolation.Published(c) {
		all = append(all, spec.Listener{Setting: "port", IP: address.Addr(), Port: int(address.Port())})
	}
	return all
}
