package systemd

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Observe implements providers.ServiceManager. A running process's Env includes
// what systemd adds, such as PATH. User is empty for root, unless the unit names it.
func (m *Manager) Observe(ctx context.Context, s providers.Service) (providers.State, error) {
	at, err := m.locate(ctx, s)
	if err != nil {
		return providers.State{}, err
	}
	var state providers.State
	// A process that ends while it is read fails in many ways, and is soon
	// gone from systemd's answer too.
	err = change.Poll(ctx, 3*time.Second, func() (bool, error) {
		var st status
		if state, st, err = m.observeUnit(ctx, unitName(s), at); err != nil {
			return true, err
		}
		if st.pid != 0 {
			if err := m.observeProcess(ctx, st, at, &state); err != nil || state.Running {
				return err == nil, err
			}
		}
		return true, m.observeDefinition(ctx, st, &state)
	})
	return state, err
}

func (m *Manager) observeUnit(ctx context.Context, unit string, at places) (providers.State, status, error) {
	var (
		state     providers.State
		st        status
		fileState string
		file      []byte
		onDisk    bool
		group     errgroup.Group
	)
	group.Go(func() (err error) { st, err = m.bus.status(ctx, unit); return err })
	group.Go(func() (err error) { fileState, err = m.bus.fileState(ctx, unit); return err })
	group.Go(func() (err error) { state.Guarded, err = host.Exists(ctx, m.host, at.marker); return err })
	group.Go(func() (err error) { file, onDisk, err = m.readUnit(ctx, at.unit); return err })
	if err := group.Wait(); err != nil {
		return state, st, err
	}
	state.Defined = onDisk || st.load != "not-found"
	if onDisk {
		// A mask has no content, and is drift rather than someone else's unit.
		state.Foreign = len(file) > 0 && !bytes.Contains(file, []byte(header))
	} else {
		state.Foreign = state.Defined && st.load != "masked" && st.fragment != at.unit
	}
	state.Enabled = fileState == "enabled"
	state.Crashed = st.crashed()
	state.Starting = !state.Crashed && (st.active == "activating" || (st.active == "inactive" && st.hasJob))
	state.Instance = st.invocation
	return state, st, nil
}

func (m *Manager) readUnit(ctx context.Context, path string) (file []byte, found bool, err error) {
	file, err = m.host.ReadFile(ctx, path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return file, err == nil, nil
	}
	if info, statErr := m.host.Stat(ctx, path); statErr == nil && info.Link == "/dev/null" {
		return nil, true, nil
	}
	return nil, false, err
}

func (m *Manager) observeDefinition(ctx context.Context, st status, state *providers.State) error {
	env := slices.Clone(st.environment)
	for _, file := range st.environmentFiles {
		more, err := m.readEnvironment(ctx, file)
		if err != nil {
			return err
		}
		env = append(env, more...)
	}
	state.Argv, state.Env, state.User = expand(st.command, env), env, st.user
	return nil
}

// taint reads the copies that the unit made as it started.
func (m *Manager) taint(ctx context.Context, at places) (string, error) {
	var unit, config []byte
	var hasConfig bool
	var group errgroup.Group
	group.Go(func() (err error) {
		unit, err = m.host.ReadFile(ctx, at.unitCopy)
		return host.UnlessAbsent(err)
	})
	group.Go(func() (err error) {
		config, err = m.host.ReadFile(ctx, at.configCopy)
		hasConfig = err == nil
		return host.UnlessAbsent(err)
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	if _, intact := converge.Unseal(unit); !intact {
		return "it started from a unit that was not as etcdform wrote it", nil
	}
	if _, intact := converge.Unseal(config); hasConfig && !intact {
		return "it started from a configuration file that had been edited", nil
	}
	return "", nil
}
