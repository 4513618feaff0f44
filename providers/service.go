package providers

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
)

// A Service is everything that one etcd process starts with. It is stored on
// the host as JSON, so that a member can be put back or removed without the
// files that described it.
type Service struct {
	// Name is the member's name in paths.
	Name string `json:"name"`
	// Unit is the name of the unit, without suffix, or of the container.
	Unit    string         `json:"unit"`
	Version semver.Version `json:"version"`
	Program string         `json:"program"`
	Image   string         `json:"image,omitempty"`
	Args    []string       `json:"args"`
	// Env is in NAME=VALUE form. Values may be secrets.
	Env []string `json:"env,omitempty"`
	// User is empty for the acting user.
	User string `json:"user,omitempty"`

	// DataDir and WALDir are host paths. WALDir is empty when the log is in DataDir.
	DataDir string `json:"data_dir"`
	WALDir  string `json:"wal_dir,omitempty"`
	// Config is etcd's configuration file, if it has one.
	Config *ConfigFile `json:"config,omitempty"`
	// Paths are the other host paths that the process uses.
	Paths []Path `json:"paths,omitempty"`
	// Keys are private keys that etcdform issued, which go with User.
	Keys []string `json:"keys,omitempty"`
	// LowPort is true when etcd listens below port 1024.
	LowPort bool `json:"low_port,omitempty"`

	UnitOptions []UnitOption `json:"unit_options,omitempty"`
	Container   Container    `json:"container,omitzero"`

	// Manual keeps anything but Start from starting the service, at boot or
	// after a crash.
	Manual bool `json:"manual,omitempty"`
}

// ConfigFile is etcd's YAML.
type ConfigFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// Path is a host path that the process uses.
type Path struct {
	Path      string `json:"path"`
	Directory bool   `json:"directory,omitempty"`
	Writable  bool   `json:"writable,omitempty"`
}

// UnitOption is one extra directive of a systemd unit.
type UnitOption struct {
	Section string `json:"section"`
	Name    string `json:"name"`
	Value   string `json:"value"`
}

// Container holds what only Docker needs.
type Container struct {
	NetworkMode string   `json:"network_mode,omitempty"`
	Ports       []string `json:"ports,omitempty"`
	Volumes     []string `json:"volumes,omitempty"`
	// DataDir is where the container sees Service.DataDir.
	DataDir string `json:"data_dir,omitempty"`
}

// Argv is the program and its arguments.
func (s Service) Argv() []string { return append([]string{s.Program}, s.Args...) }

// CheckName refuses a name that is not one element of a path.
func (s Service) CheckName() error {
	if s.Name == "" || s.Name == "." || s.Name == ".." || strings.ContainsAny(s.Name, "/\x00") {
		return change.Refuse("%q cannot name a member's directory", s.Name)
	}
	return nil
}

// CheckText refuses an argument or a variable that JSON or exec would alter.
func (s Service) CheckText() error {
	for _, text := range slices.Concat(s.Argv(), s.Env) {
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			name, _, _ := strings.Cut(text, "=")
			return change.Refuse("%q cannot be passed to etcd: it has a NUL or is not valid UTF-8", name)
		}
	}
	return nil
}

// HideValues gives an environment as a diff may show it: without the values,
// which may be secrets, and without etcdform's own variables.
func HideValues(env []string) (shown []string) {
	for _, entry := range env {
		if name, _, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, "ETCDFORM_") {
			shown = append(shown, name+"=(hidden)")
		}
	}
	return shown
}
