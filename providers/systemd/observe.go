package systemd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	group.Go(func() (err error) { st, fileState, err = m.bus.unit(ctx, unit); return err })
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

func (m *Manager) observeDefinition(ctx context.Context, st status, state *providers.State) (err error) {
	env := slices.Clone(st.environment)
	for _, file := range st.environmentFiles {
		more, err := m.readEnvironment(ctx, file)
		if err != nil {
			return err
		}
		env = append(env, more...)
	}
	state.Argv, state.Env, state.User = expand(st.command, env), env, st.user
	state.WorkDir, err = m.workDir(ctx, st)
	return err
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

var realUID = regexp.MustCompile(`(?m)^Uid:\s+(\d+)`)

// observeProcess fills in what the main process started with. It leaves state
// alone while that process is still systemd's fork.
func (m *Manager) observeProcess(ctx context.Context, st status, at places, state *providers.State) error {
	read := func(name string) ([]byte, error) {
		content, err := m.host.ReadFile(ctx, fmt.Sprintf("/proc/%d/%s", st.pid, name))
		if err != nil {
			// The cause is not wrapped: the service is not absent.
			return nil, errors.New("observe the unit's process: " + err.Error())
		}
		return content, nil
	}
	if st.sub == "start" {
		// This comes first, as it proves that the exec has happened.
		if environ, err := read("environ"); err != nil || !slices.Contains(splitNUL(environ), "INVOCATION_ID="+st.invocation) {
			return err
		}
	}

	var environ, cmdline, procStatus []byte
	var tainted, workDir string
	declared := &converge.Account{}
	var group errgroup.Group
	group.Go(func() (err error) { environ, err = read("environ"); return err })
	group.Go(func() (err error) { cmdline, err = read("cmdline"); return err })
	group.Go(func() (err error) { procStatus, err = read("status"); return err })
	if st.user != "" {
		group.Go(func() (err error) { declared, err = converge.LookUp(ctx, m.host, st.user); return err })
	}
	if !state.Foreign {
		group.Go(func() (err error) { tainted, err = m.taint(ctx, at); return err })
	} else {
		group.Go(func() (err error) { workDir, err = m.workDir(ctx, st); return err })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(cmdline) == 0 {
		return fmt.Errorf("process %d has ended, but systemd still reports it", st.pid)
	}
	if tainted != "" || len(environ) == 0 {
		// The copies and the environment go with the process, so their absence may only mean that.
		if again, err := read("cmdline"); err != nil || len(again) == 0 {
			return fmt.Errorf("process %d has ended, but systemd still reports it", st.pid)
		}
	}
	user, err := m.userName(ctx, procStatus, declared)
	if err != nil {
		return err
	}
	state.Running, state.Starting, state.PID, state.WorkDir = true, false, st.pid, workDir
	state.Argv, state.Env, state.User, state.Tainted = splitNUL(cmdline), splitNUL(environ), user, tainted
	return nil
}

// userName prefers the unit's spelling, and gives the number of a user who has
// no name.
func (m *Manager) userName(ctx context.Context, procStatus []byte, declared *converge.Account) (string, error) {
	found := realUID.FindSubmatch(procStatus)
	if found == nil {
		return "", nil
	}
	uid := string(found[1])
	number, _ := strconv.Atoi(uid) // it has only digits
	if uid == declared.Name || (number == 0 && declared.Name == "") || declared.Owns(host.Info{UID: number}) {
		return declared.Name, nil
	}
	out, err := m.host.Run(ctx, "id", "-nu", uid)
	if exit := (*host.ExitError)(nil); errors.As(err, &exit) {
		return uid, nil
	} else if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(out)), nil
}

// readJournal first has journald take in what a process wrote as it died.
const readJournal = `journalctl --sync 2>/dev/null; exec journalctl --no-pager --quiet --all --output=cat --lines=500 "$@"`

// Log implements providers.ServiceManager. It covers the latest start, with
// what systemd said about its end.
func (m *Manager) Log(ctx context.Context, s providers.Service) (string, error) {
	unit := unitName(s)
	st, err := m.bus.status(ctx, unit)
	if err != nil {
		return "", err
	}
	match := []string{"--unit=" + unit}
	if st.invocation != "" {
		match = []string{"_SYSTEMD_INVOCATION_ID=" + st.invocation, "+", "INVOCATION_ID=" + st.invocation}
	}
	out, err := m.host.Run(ctx, append([]string{"sh", "-c", readJournal, "sh"}, match...)...)
	if err != nil {
		return "", fmt.Errorf("read the journal of %s: %w", unit, err)
	}
	out = routineLines(unit).ReplaceAll(out, nil)
	switch {
	case st.loadError != "":
		out = fmt.Appendln(out, st.loadError)
	case len(out) == 0 && st.crashed():
		out = fmt.Appendf(out, "%s failed with result %q, and the journal has nothing on it\n", unit, st.result)
	}
	return string(out), nil
}

// routineLines matches what systemd says of any failed start, which would stand
// between the reader and the program's last words. Newer versions name the unit
// before its description.
func routineLines(unit string) *regexp.Regexp {
	name := regexp.QuoteMeta(unit)
	return regexp.MustCompile(`(?m)^((Starting|Started|Stopped|Failed to start) (` + name + `|etcd member )|` +
		name + `: (Failed with result 'exit-code'|Consumed |Scheduled restart job)).*\n`)
}
