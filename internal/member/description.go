package member

import (
	"context"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/providers"
)

// Description is what a host keeps about a member, so that any operator can
// find it, roll it back or remove it without the files that it came from. It
// lasts as long as the member's data.
type Description struct {
	Cluster string
	Manager string
	Service providers.Service
	// Previous is what the member ran before Service, until Service has run.
	Previous *providers.Service
	// Versions are all that the member has been given, for destroy to remove.
	Versions []semver.Version
	// Sensitive names the settings that have ever had a sensitive value.
	Sensitive []string
	// Forced is true once force_new_cluster has had its one effect.
	Forced bool
	// Removed is true when only the data is left.
	Removed bool
	// Peers are the peer URLs of the members that stayed when this one left its cluster.
	Peers []string
}

// Describe returns every member that a host knows.
func Describe(ctx context.Context, h host.Host) ([]*Description, error) {
	facts, err := h.Facts(ctx)
	if err != nil {
		return nil, err
	}
	names, err := h.ReadDir(ctx, facts.Layout.Members())
	if err != nil {
		return nil, host.UnlessAbsent(err)
	}
	found, err := parallel.TryMap(names, func(name string) (*Description, error) { return readDescription(ctx, h, facts.Layout, name) })
	return slices.DeleteFunc(found, func(d *Description) bool { return d == nil }), err
}

// describe returns the description of the member once it is defined as s.
func (m *Instance) describe(s providers.Service) Description {
	d := Description{Cluster: m.Spec.Cluster, Manager: m.Choice.Manager, Service: s, Sensitive: m.everSensitive()}
	if old := m.Description; old != nil {
		d.Previous, d.Versions = old.Previous, slices.Clone(old.Versions)
		d.Forced = old.Forced && m.Spec.Settings.Bool("force_new_cluster")
	}
	if m.running != nil && fingerprintOf(m.running.Env) != fingerprintOf(s.Env) {
		d.Previous = m.running
	}
	if d.Previous != nil && fingerprintOf(d.Previous.Env) == fingerprintOf(s.Env) {
		d.Previous = nil
	}
	if !slices.Contains(d.Versions, s.Version) {
		d.Versions = append(d.Versions, s.Version)
	}
	return d
}

// everSensitive names the settings that diffs hide: the host may still have a value
// that the files no longer call sensitive.
func (m *Instance) everSensitive() []string {
	names := slices.Clone(m.Spec.Sensitive)
	if m.Description != nil {
		names = append(names, m.Description.Sensitive...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// amend changes the description on the host.
func (m *Instance) amend(ctx context.Context, edit func(*Description)) error {
	d, err := readDescription(ctx, m.Machine, m.Facts.Layout, m.Spec.Name)
	if d == nil {
		return err
	}
	edit(d)
	m.Description = d
	return converge.Apply(ctx, m.Machine, d.file(m.Facts.Layout))
}
