// Package process runs etcd as a detached process with a pid file and a log,
// where there is no init system or no right to use it. Nothing restarts it after
// a crash or a reboot.
package process

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Manager is the providers.ServiceManager of one host's plain processes. It is
// safe for concurrent use.
type Manager struct {
	host host.Host
	// locks keeps two starts or stops from working on one pid file.
	locks providers.Locks
}

var _ providers.ServiceManager = (*Manager)(nil)

// New returns the manager for a host.
func New(h host.Host) *Manager { return &Manager{host: h} }

func (m *Manager) Properties() providers.Properties { return providers.Properties{} }

func (m *Manager) Tool(ctx context.Context, s providers.Service, program string, args ...string) ([]byte, error) {
	return m.host.Run(ctx, append([]string{path.Join(path.Dir(s.Program), program)}, args...)...)
}

// places are where one service's files are on the host.
type places struct {
	facts                       host.Facts
	command, definition, marker string
	runtime                     string
	pid, started, stopping      string
	log, previousLog            string
}

func (m *Manager) locate(ctx context.Context, s providers.Service) (places, error) {
	if err := s.CheckName(); err != nil {
		return places{}, err
	}
	facts, err := m.host.Facts(ctx)
	member, runtime, log := facts.Layout.Member(s.Name), facts.Layout.Runtime(s.Name), facts.Layout.Log(s.Name)
	return places{
		facts:       facts,
		command:     path.Join(member, "command"),
		definition:  path.Join(member, "process.json"),
		marker:      providers.Marker(facts.Layout, s),
		runtime:     runtime,
		pid:         path.Join(runtime, "pid"),
		started:     path.Join(runtime, "started.json"),
		stopping:    path.Join(runtime, "stopping"),
		log:         log,
		previousLog: log + ".1",
	}, err
}

func (m *Manager) Define(ctx context.Context, s providers.Service) ([]change.Change, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := check(s, at.facts); err != nil {
		return nil, err
	}
	desired := launchOf(s)
	return converge.All(ctx, m.host,
		converge.File{Path: at.command, Content: renderCommand(desired.Argv), Mode: 0o644, Show: converge.Verbatim},
		converge.File{Path: at.definition, Content: converge.JSON(desired), Mode: 0o600, Show: showLaunch},
	)
}

var (
	validVariable = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// shellVariables would be reset by the shell that starts etcd.
	shellVariables = []string{"_", "IFS", "LINENO", "OLDPWD", "OPTIND", "PPID", "PS1", "PS2", "PS4", "PWD", "SHELLOPTS", "SHLVL"}
)

func check(s providers.Service, facts host.Facts) error {
	if len(s.UnitOptions) > 0 {
		return change.Refuse("unit_options need systemd, but this member runs as a plain process")
	}
	if s.User != "" && s.User != facts.User && facts.UID != 0 {
		return change.Refuse("only root can run etcd as %s: run etcdform with sudo, or set sudo = true in the block of a remote host", s.User)
	}
	for _, entry := range s.Env {
		if name, _, found := strings.Cut(entry, "="); !found || !validVariable.MatchString(name) || slices.Contains(shellVariables, name) {
			return change.Refuse("the environment variable %q would not get through the shell that starts etcd", name)
		}
	}
	return s.CheckText()
}

// renderCommand is for people: one argument to a line, quoted where that helps.
func renderCommand(argv []string) []byte {
	lines := slices.Clone(argv)
	for i, arg := range argv {
		if quoted := strconv.Quote(arg); arg == "" || strings.Contains(arg, " ") || quoted != `"`+arg+`"` {
			lines[i] = quoted
		}
	}
	return []byte(strings.Join(lines, "\n  ") + "\n")
}

// showLaunch gives what the command file lacks, without any variable's value.
func showLaunch(file []byte) (shown string) {
	l := converge.FromJSON[launch](file)
	if l.User != "" {
		shown = "user " + l.User + "\n"
	}
	return shown + strings.Join(append(providers.HideValues(l.Env), ""), "\n")
}

// A launch is what a process starts with. Its environment may hold secrets.
type launch struct {
	Argv []string `json:"argv"`
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	// Instance and Tainted belong to one start, and are empty in a definition.
	Instance string `json:"instance,omitempty"`
	Tainted  string `json:"tainted,omitempty"`
}

func launchOf(s providers.Service) launch {
	return launch{Argv: s.Argv(), Env: s.Env, User: s.User}
}

func (m *Manager) readLaunch(ctx context.Context, path string) (l launch, found bool, err error) {
	file, err := m.host.ReadFile(ctx, path)
	return converge.FromJSON[launch](file), err == nil, host.UnlessAbsent(err)
}
