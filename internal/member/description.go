package member

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

const (
	descriptionFile   = "member.json"
	descriptionFormat = 1
)

// Description is what a host keeps about a member, so that any operator can
// find it, put it back or remove it without the files that it came from. It
// lasts as long as the member's data.
type Description struct {
	Format  int               `json:"format"`
	Cluster string            `json:"cluster,omitempty"`
	Manager string            `json:"manager"`
	Service providers.Service `json:"service"`
	// Previous is what the member ran before Service, until Service has served.
	Previous *providers.Service `json:"previous,omitempty"`
	// Versions are all that the member has been given, for destroy to remove.
	Versions []semver.Version `json:"versions,omitempty"`
	// Sensitive names the settings that have ever had a sensitive value.
	Sensitive []string `json:"sensitive,omitempty"`
	// Forced is true once force_new_cluster has had its one effect.
	Forced bool `json:"forced,omitempty"`
	// Removed is true when only the data is left.
	Removed bool `json:"removed,omitempty"`
	// Peers are the peer URLs of the members that stayed when this one left its cluster.
	Peers []string `json:"peers,omitempty"`
}

func descriptionPath(l host.Layout, name string) string {
	return path.Join(l.Member(name), descriptionFile)
}

// readDescription returns nil for a member that the host does not know.
func readDescription(ctx context.Context, h host.Host, l host.Layout, name string) (*Description, error) {
	file := descriptionPath(l, name)
	text, err := h.ReadFile(ctx, file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var d Description
	err = json.Unmarshal(text, &d)
	switch {
	case d.Format > descriptionFormat:
		return nil, change.Refuse("%s on %s was written by a newer etcdform, in format %d: use that version", file, h.Name(), d.Format)
	case err != nil || d.Format == 0 || d.Service.Name != name:
		return nil, change.Refuse("%s on %s is damaged: delete it, and apply writes it again from what the member runs", file, h.Name())
	}
	return &d, nil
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
	found := make([]*Description, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() (err error) {
			found[i], err = readDescription(ctx, h, facts.Layout, name)
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(found, func(d *Description) bool { return d == nil }), err
}

// file is readable by its owner alone, since a service's environment and
// configuration file may hold secrets.
func (d Description) file(l host.Layout) converge.File {
	d.Format = descriptionFormat
	text, _ := json.MarshalIndent(d, "", "  ") // plain data always encodes
	return converge.File{Path: descriptionPath(l, d.Service.Name), Content: append(text, '\n'), Mode: 0o600}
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
