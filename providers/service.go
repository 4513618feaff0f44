package providers

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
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

// WAL is the host's directory that holds the member's log.
func (s Service) WAL() string { return cmp.Or(s.WALDir, path.Join(s.DataDir, "member/wal")) }

// Database is the host's file that holds the member's keys.
func (s Service) Database() string { return path.Join(s.DataDir, "member/snap/db") }

// Marker is the file whose presence says that a member has run before.
func Marker(layout host.Layout, s Service) string { return path.Join(layout.Member(s.Name), "served") }

// Mark writes or removes a Marker.
func Mark(ctx context.Context, h host.Host, marker string, hasRun bool) error {
	if !hasRun {
		return h.RemoveAll(ctx, marker)
	}
	// A unit has usually done this itself.
	if there, err := host.Exists(ctx, h, marker); there || err != nil {
		return err
	}
	return h.WriteFile(ctx, marker, strings.NewReader(""), host.Access{Mode: 0o600})
}

// HasData reports whether a service has both a log and a database. A start that
// fails leaves a database behind, so that alone proves nothing.
func HasData(ctx context.Context, h host.Host, s Service) (bool, error) {
	var hasLog, hasDatabase bool
	var group errgroup.Group
	group.Go(func() (err error) { hasDatabase, err = host.Exists(ctx, h, s.Database()); return err })
	group.Go(func() error {
		names, err := h.ReadDir(ctx, s.WAL())
		hasLog = slices.ContainsFunc(names, IsWAL)
		return host.UnlessAbsent(err)
	})
	err := group.Wait()
	return hasLog && hasDatabase, err
}

// IsWAL reports whether a file name is that of a log segment.
func IsWAL(name string) bool { return strings.HasSuffix(name, ".wal") }

// CheckData returns the refusal to start a member that has run before, if its data is
// missing.
func CheckData(ctx context.Context, h host.Host, s Service) (refusal, err error) {
	if found, err := HasData(ctx, h, s); found || err != nil {
		return nil, err
	}
	return change.Refuse("this member has run before, but its data is missing from %s or %s: refusing to start it empty",
		s.WAL(), s.Database()), nil
}
