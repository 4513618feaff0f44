package process

import (
	"context"
	"errors"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// ReadLog implements providers.LogReader. Each start begins a new log.
func (m *Manager) ReadLog(ctx context.Context, s providers.Service, cursor string, last int) (providers.LogPart, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return providers.LogPart{}, err
	}
	return providers.ReadLogFile(ctx, m.host, at.log, cursor, last)
}

// Log implements providers.ServiceManager. Each start begins a new log.
func (m *Manager) Log(ctx context.Context, s providers.Service) (string, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return "", err
	}
	out, err := m.host.Run(ctx, "tail", "-n", "500", at.log)
	if _, exited := errors.AsType[*host.ExitError](err); exited {
		if there, statErr := host.Exists(ctx, m.host, at.log); !there {
			return "", statErr
		}
	}
	return string(out), err
}
