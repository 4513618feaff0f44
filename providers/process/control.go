package process

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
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
	var owner *host.Owner // nil for the acting user
	if s.User != "" && s.User != at.facts.User {
		if owner, err = (&converge.Account{Name: s.User}).IDs(ctx, m.host); err != nil {
			return err
		}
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
	if err := m.host.WriteFile(ctx, at.started, bytes.NewReader(converge.JSON(next)), host.Access{Mode: 0o600}); err != nil {
		return err
	}
	if err := m.host.RemoveAll(ctx, at.stopping); err != nil {
		return err
	}
	return host.UnlessAbsent(m.host.Rename(ctx, at.log, at.previousLog))
}

func (m *Manager) Guard(ctx context.Context, s providers.Service, on bool) error {
	at, err := m.locate(ctx, s)
	if err != nil {
		return err
	}
	return providers.Mark(ctx, m.host, at.marker, on)
}

// checkGuard keeps a member that has run before from creating a new cluster.
func (m *Manager) checkGuard(ctx context.Context, s providers.Service, at places) error {
	if guarded, err := host.Exists(ctx, m.host, at.marker); !guarded {
		return err
	}
	refusal, err := providers.CheckData(ctx, m.host, s)
	return cmp.Or(refusal, err)
}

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
	return converge.Remove(ctx, m.host, at.pid, at.started, at.stopping)
}

var errStillRunning = errors.New("still running")

// signal waits for the process to end. It uses the shell's kill, since minimal
// systems lack the program.
func (m *Manager) signal(ctx context.Context, r run, name string, timeout time.Duration) error {
	_, killErr := m.host.Run(ctx, "/bin/sh", "-c", `kill -s "$1" "$2"`, "sh", name, strconv.Itoa(r.pid))
	return change.Poll(ctx, timeout, func() (bool, error) {
		now, err := m.phaseOf(ctx, r.pid, r.Argv)
		switch {
		case err != nil || now == gone:
			return true, err
		case killErr != nil:
			return true, fmt.Errorf("signal process %d: %w", r.pid, killErr)
		}
		return false, fmt.Errorf("process %d is %w %s after SIG%s", r.pid, errStillRunning, timeout, name)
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
	if err := converge.Remove(ctx, m.host, at.runtime, at.log, at.previousLog, at.definition, at.command); err != nil || at.facts.Layout.Root == "" {
		return err
	}
	var parents []string
	for _, name := range []string{at.runtime, at.log, at.command} {
		parents = append(parents, at.facts.Layout.Upwards(path.Dir(name))...)
	}
	slices.SortFunc(parents, func(a, b string) int { return len(b) - len(a) })
	return host.RemoveEmpty(ctx, m.host, parents...)
}
