package process

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Stop implements providers.ServiceManager.
func (m *Manager) Stop(ctx context.Context, s providers.Service) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	defer m.locks.Lock(s.Name)()
	last, err := m.lastRun(ctx, at)
	if err != nil {
		return err
	}
	if last.phase != gone {
		// With this, a stop that is cut short does not look like a crash.
		if err := m.host.WriteFile(ctx, at.stopping, strings.NewReader(""), host.Access{Mode: 0o600}); err != nil {
			return err
		}
		err := m.signal(ctx, last, "TERM", providers.StopTimeout)
		if errors.Is(err, errStillRunning) {
			err = m.signal(ctx, last, "KILL", 30*time.Second)
		}
		if err != nil {
			return err
		}
	}
	return m.removeAll(ctx, at.pid, at.started, at.stopping)
}

var errStillRunning = errors.New("still running")

// signal waits for the process to end. It uses the shell's kill, since minimal
// systems lack the program.
func (m *Manager) signal(ctx context.Context, r run, name string, patience time.Duration) error {
	_, killErr := m.host.Run(ctx, "/bin/sh", "-c", `kill -s "$1" "$2"`, "sh", name, strconv.Itoa(r.pid))
	return change.Poll(ctx, patience, func() (bool, error) {
		now, err := m.phaseOf(ctx, r.pid, r.Argv)
		switch {
		case err != nil || now == gone:
			return true, err
		case killErr != nil:
			return true, fmt.Errorf("signal process %d: %w", r.pid, killErr)
		}
		return false, fmt.Errorf("process %d is %w %s after SIG%s", r.pid, errStillRunning, patience, name)
	})
}

// Remove implements providers.ServiceManager. The definition goes last, so that
// a removal that was cut short still shows as defined.
func (m *Manager) Remove(ctx context.Context, s providers.Service) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	if err := m.Stop(ctx, s); err != nil {
		return err
	}
	if err := m.removeAll(ctx, at.runtime, at.log, at.previousLog, at.definition, at.command); err != nil || at.root == "" {
		return err
	}
	var parents []string
	for _, name := range []string{at.runtime, at.log, at.command} {
		for dir := path.Dir(name); host.Within(dir, at.root) && dir != path.Clean(at.root); dir = path.Dir(dir) {
			parents = append(parents, dir)
		}
	}
	slices.SortFunc(parents, func(a, b string) int { return len(b) - len(a) })
	return host.RemoveEmpty(ctx, m.host, parents...)
}

func (m *Manager) removeAll(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := m.host.RemoveAll(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
