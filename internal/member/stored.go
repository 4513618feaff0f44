package member

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"syscall"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

const descriptionFormat = 1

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
	}, nil
}

// file is readable by its owner alone, since a service's environment and
// configuration file may hold secrets.
func (d Description) file(l host.Layout) converge.File {
	text, _ := json.MarshalIndent(storedDescription{
		Format: descriptionFormat, Cluster: d.Cluster, Manager: d.Manager, Service: storedService(d.Service), Previous: (*storedService)(d.Previous),
		Versions: d.Versions, Sensitive: d.Sensitive, Forced: d.Forced, Removed: d.Removed, Peers: d.Peers,
	}, "", "  ") // plain data always encodes
	return converge.File{Path: descriptionPath(l, d.Service.Name), Content: append(text, '\n'), Mode: 0o600}
}
