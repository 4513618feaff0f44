// Package process runs etcd as a detached process with a pid file and a log,
// where there is no init system or no right to use it. Nothing restarts it after
// a crash or a reboot.
package process

import (
	"context"
	"errors"
	"path"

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

// Log implements providers.ServiceManager. Each start begins a new log.
func (m *Manager) Log(ctx context.Context, s providers.Service) (string, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return "", err
	}
	out, err := m.host.Run(ctx, "tail", "-n", "500", at.log)
	if exit := (*host.ExitError)(nil); errors.As(err, &exit) {
		if there, statErr := host.Exists(ctx, m.host, at.log); !there {
			return "", statErr
		}
	}
	return string(out), err
}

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
