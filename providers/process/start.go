package process

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

const (
	// wrapper records its pid before it becomes etcd, so that no etcd runs
	// unrecorded, whenever etcdform is killed.
	wrapper     = `echo $$ >"$1" && shift && exec "$@"`
	wrapperName = "etcdform-start"
)

// Start implements providers.ServiceManager.
func (m *Manager) Start(ctx context.Context, s providers.Service) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	defer m.locks.Lock(s.Name)()
	if last, err := m.lastRun(ctx, at); err != nil || last.phase != gone {
		return err
	}
	if err := m.checkGuard(ctx, s, at); err != nil {
		return err
	}
	owner, err := m.ownerOf(ctx, s)
	if err != nil {
		return err
	}
	next := launchOf(s)
	next.Instance = rand.Text()
	if next.Tainted, err = m.taint(ctx, s); err != nil {
		return err
	}
	if err := m.prepare(ctx, at, next, owner); err != nil {
		return err
	}
	argv := append([]string{"/bin/sh", "-c", wrapper, wrapperName, at.pid}, next.Argv...)
	if err := m.host.Spawn(ctx, host.Daemon{Argv: argv, Env: s.Env, Dir: s.DataDir, Log: at.log, As: owner}); err != nil {
		return fmt.Errorf("start %s in %s: %w", s.Program, s.DataDir, err)
	}
	return change.Poll(ctx, 15*time.Second, func() (bool, error) {
		if pid, err := m.readPID(ctx, at); err != nil || pid != 0 {
			return true, err
		}
		return false, fmt.Errorf("the process did not write %s: see %s", at.pid, at.log)
	})
}

// ownerOf is nil for the acting user.
func (m *Manager) ownerOf(ctx context.Context, s providers.Service) (*host.Owner, error) {
	facts, err := m.host.Facts(ctx)
	if err != nil || s.User == "" || s.User == facts.User {
		return nil, err
	}
	return (&converge.Account{Name: s.User}).IDs(ctx, m.host)
}

func (m *Manager) taint(ctx context.Context, s providers.Service) (string, error) {
	if s.Config == nil {
		return "", nil
	}
	file, err := m.host.ReadFile(ctx, s.Config.Path)
	if _, intact := converge.Unseal(file); intact {
		return "", nil
	}
	return "it started from a configuration file that had been edited", host.UnlessAbsent(err)
}

// prepare replaces the last run's files. The pid goes first, so that it is never
// read with another run's record. It is the only file that etcd's user may write.
func (m *Manager) prepare(ctx context.Context, at places, next launch, owner *host.Owner) error {
	if err := m.host.WriteFile(ctx, at.pid, strings.NewReader(""), host.Access{Mode: 0o644, Owner: owner}); err != nil {
		return err
	}
	if err := m.host.WriteFile(ctx, at.started, bytes.NewReader(next.encode()), host.Access{Mode: 0o600}); err != nil {
		return err
	}
	if err := m.host.RemoveAll(ctx, at.stopping); err != nil {
		return err
	}
	return host.UnlessAbsent(m.host.Rename(ctx, at.log, at.previousLog))
}
