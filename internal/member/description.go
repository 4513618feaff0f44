package member

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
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
	// FormerInstallDirs are the install directories that the member has left, until its etcd is removed from them.
	FormerInstallDirs []string
	// Sensitive names the settings that have ever had a sensitive value.
	Sensitive []string
	// Forced is true once force_new_cluster has had its one effect.
	Forced bool
	// Removed is true when only the data is left.
	Removed bool
	// Peers are the peer URLs of the members that stayed when this one left its cluster.
	Peers []string
	Home  Home
	// Used are the directories that a move has left, or has copied to. Copying are those of a move that is under way.
	Used    []Directories
	Copying Directories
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
		d.FormerInstallDirs = m.formerInstallDirs(old.FormerInstallDirs, s)
		d.Forced = old.Forced && m.Spec.Settings.Bool("force_new_cluster")
		d.Home, d.Used = old.Home, old.Used
		if old.Copying != directoriesOf(s) {
			d.Copying = old.Copying
		}
		if _, moves := m.Manager.(eitherManager); moves {
			d.Manager = managerOf(s)
		}
		if m.changesManager(s) {
			d.Home.Manager = cmp.Or(d.Home.Manager, old.Manager)
		}
	}
	if m.running != nil && !sameDefinition(m.running.Env, s.Env) {
		d.Previous = m.running
	}
	if d.Previous != nil && (sameDefinition(d.Previous.Env, s.Env) || (directoriesOf(*d.Previous) != directoriesOf(s) && d.Home.DataDir != "")) {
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

// descriptionFormat is for a member that etcdform has moved. Any other keeps format 1.
const descriptionFormat = 2

// storedDescription is member.json. Hosts keep this format, so its tags and their order must stay.
type storedDescription struct {
	Format    int              `json:"format"`
	Cluster   string           `json:"cluster,omitempty"`
	Manager   string           `json:"manager"`
	Service   storedService    `json:"service"`
	Previous  *storedService   `json:"previous,omitempty"`
	Versions  []semver.Version `json:"versions,omitempty"`
	Sensitive []string         `json:"sensitive,omitempty"`
	Forced    bool             `json:"forced,omitempty"`
	Removed   bool             `json:"removed,omitempty"`
	Peers     []string         `json:"peers,omitempty"`

	FormerInstallDirs []string `json:"former_install_dirs,omitempty"`

	Home    Home          `json:"home,omitzero"`
	Used    []Directories `json:"used,omitempty"`
	Copying Directories   `json:"copying,omitzero"`
}

// storedService converts to and from providers.Service, so a change to that type alone does not compile.
type storedService struct {
	Name    string         `json:"name"`
	Unit    string         `json:"unit"`
	Version semver.Version `json:"version"`
	Program string         `json:"program"`
	Image   string         `json:"image,omitempty"`
	Args    []string       `json:"args"`
	Env     []string       `json:"env,omitempty"`
	User    string         `json:"user,omitempty"`
	DataDir string         `json:"data_dir"`
	WALDir  string         `json:"wal_dir,omitempty"`
	Config  *struct {
		Path    string `json:"path"`
		Content string `json:"content"`
	} `json:"config,omitempty"`
	Paths []struct {
		Path      string `json:"path"`
		Directory bool   `json:"directory,omitempty"`
		Writable  bool   `json:"writable,omitempty"`
	} `json:"paths,omitempty"`
	Keys        []string `json:"keys,omitempty"`
	LowPort     bool     `json:"low_port,omitempty"`
	UnitOptions []struct {
		Section string `json:"section"`
		Name    string `json:"name"`
		Value   string `json:"value"`
	} `json:"unit_options,omitempty"`
	Container struct {
		NetworkMode string   `json:"network_mode,omitempty"`
		Ports       []string `json:"ports,omitempty"`
		Volumes     []string `json:"volumes,omitempty"`
		DataDir     string   `json:"data_dir,omitempty"`
	} `json:"container,omitzero"`
	Manual bool `json:"manual,omitempty"`
}

func descriptionPath(l host.Layout, name string) string {
	return path.Join(l.Member(name), "member.json")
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
	var d storedDescription
	err = json.Unmarshal(text, &d)
	switch {
	case d.Format > descriptionFormat:
		return nil, change.Refuse("%s on %s was written by a newer etcdform, in format %d: use that version", file, h.Name(), d.Format)
	case err != nil || d.Format == 0 || d.Service.Name != name:
		return nil, change.Refuse("%s on %s is damaged: delete it, and apply writes it again from what the member runs", file, h.Name())
	}
	return &Description{
		Cluster: d.Cluster, Manager: d.Manager, Service: providers.Service(d.Service), Previous: (*providers.Service)(d.Previous),
		Versions: d.Versions, Sensitive: d.Sensitive, Forced: d.Forced, Removed: d.Removed, Peers: d.Peers,
		FormerInstallDirs: d.FormerInstallDirs, Home: d.Home, Used: d.Used, Copying: d.Copying,
	}, nil
}

// file is readable by its owner alone, since a service's environment and
// configuration file may hold secrets.
func (d Description) file(l host.Layout) converge.File {
	format := 1
	if d.Home != (Home{}) {
		format = descriptionFormat
	}
	text := converge.JSON(storedDescription{
		Format: format, Cluster: d.Cluster, Manager: d.Manager, Service: storedService(d.Service), Previous: (*storedService)(d.Previous),
		Versions: d.Versions, Sensitive: d.Sensitive, Forced: d.Forced, Removed: d.Removed, Peers: d.Peers,
		FormerInstallDirs: d.FormerInstallDirs, Home: d.Home, Used: d.Used, Copying: d.Copying,
	})
	return converge.File{Path: descriptionPath(l, d.Service.Name), Content: text, Mode: 0o600}
}
