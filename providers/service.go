package providers

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
)

// A Service is everything that one etcd process starts with. Its parts are aliases of unnamed
// structs, so that a Service converts to the struct that member.json stores.
type Service struct {
	// Name is the member's name in paths.
	Name string
	// Unit is the name of the unit, without suffix, or of the container.
	Unit    string
	Version semver.Version
	Program string
	Image   string
	Args    []string
	// Env is in NAME=VALUE form. Values may be secrets.
	Env []string
	// User is empty for the acting user.
	User string

	// DataDir and WALDir are host paths. WALDir is empty when the log is in DataDir.
	DataDir string
	WALDir  string
	// Config is etcd's configuration file, if it has one.
	Config *ConfigFile
	// Paths are the other host paths that the process uses.
	Paths []Path
	// Keys are private keys that etcdform issued, which go with User.
	Keys []string
	// LowPort is true when etcd listens below port 1024.
	LowPort bool

	UnitOptions []UnitOption
	Container   Container

	// Manual keeps anything but Start from starting the service, at boot or
	// after a crash.
	Manual bool
}

// ConfigFile is etcd's YAML.
type ConfigFile = struct {
	Path    string
	Content string
}

// Path is a host path that the process uses.
type Path = struct {
	Path      string
	Directory bool
	Writable  bool
}

// UnitOption is one extra directive of a systemd unit.
type UnitOption = struct {
	Section string
	Name    string
	Value   string
}

// Container holds what only a manager with Isolation needs.
type Container = struct {
	NetworkMode string
	Ports       []string
	Volumes     []string
	// DataDir is where the container sees Service.DataDir.
	DataDir string
}

// Contained reports whether the service runs in a container.
func (s Service) Contained() bool { return s.Image != "" }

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

// Settings reads a service's settings the way etcd does.
func (s Service) Settings() flags.Settings {
	settings, file, _ := flags.ParseCommand(s.Args, s.Env)
	if file != "" && s.Config != nil {
		if fromFile, err := flags.ParseFile([]byte(s.Config.Content)); err == nil {
			return fromFile
		}
	}
	return settings
}

// LocksMemory reports whether etcd locks its database in memory.
func (s Service) LocksMemory() bool {
	settings := s.Settings()
	return settings.Bool("memory_mlock") || settings.Bool("experimental_memory_mlock")
}

// RotatesLog reports whether etcd replaces its log file, and gives the new file the owner of the old one.
func (s Service) RotatesLog() bool { return s.Settings().Bool("enable_log_rotation") }
