package process

import (
	"context"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Observe implements providers.ServiceManager.
func (m *Manager) Observe(ctx context.Context, s providers.Service) (providers.State, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return providers.State{}, err
	}
	var (
		state                providers.State
		shown                launch
		last                 run
		hasCommand, stopping bool
		group                errgroup.Group
	)
	group.Go(func() (err error) { shown, state.Defined, err = m.readLaunch(ctx, at.definition); return err })
	group.Go(func() (err error) { hasCommand, err = host.Exists(ctx, m.host, at.command); return err })
	group.Go(func() (err error) { state.Guarded, err = host.Exists(ctx, m.host, at.marker); return err })
	group.Go(func() (err error) { stopping, err = host.Exists(ctx, m.host, at.stopping); return err })
	group.Go(func() (err error) { last, err = m.lastRun(ctx, at); return err })
	if err := group.Wait(); err != nil {
		return providers.State{}, err
	}
	state.Defined = state.Defined || hasCommand
	state.Instance = last.Instance
	switch last.phase {
	case running:
		shown, state.Running, state.PID = last.launch, true, last.pid
	case starting:
		state.Starting = true
	case gone:
		state.Crashed = last.pid != 0 && !stopping
	}
	state.Argv, state.Env, state.User, state.Tainted = shown.Argv, shown.Env, shown.User, shown.Tainted
	return state, nil
}

// A run is one start of a member, and what became of it.
type run struct {
	launch
	// pid is zero where nothing was started.
	pid   int
	phase phase
}

func (m *Manager) lastRun(ctx context.Context, at places) (run, error) {
	var last run
	var group errgroup.Group
	group.Go(func() (err error) { last.launch, _, err = m.readLaunch(ctx, at.started); return err })
	group.Go(func() (err error) { last.pid, err = m.readPID(ctx, at); return err })
	err := group.Wait()
	if err == nil && last.pid != 0 {
		last.phase, err = m.phaseOf(ctx, last.pid, last.Argv)
	}
	return last, err
}

// readPID gives zero until the wrapper has written a whole line, and for the
// numbers that kill takes to mean init or many processes.
func (m *Manager) readPID(ctx context.Context, at places) (int, error) {
	file, err := m.host.ReadFile(ctx, at.pid)
	line, whole := strings.CutSuffix(string(file), "\n")
	if pid, parseErr := strconv.Atoi(line); whole && parseErr == nil && pid > 1 {
		return pid, nil
	}
	return 0, host.UnlessAbsent(err)
}
