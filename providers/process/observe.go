package process

import (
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
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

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

// phase is how far the member's process has come.
type phase int

const (
	// gone is also a zombie, and a pid that another program has by now.
	gone phase = iota
	// starting is the wrapper, before it has become etcd.
	starting
	running
)

func (m *Manager) phaseOf(ctx context.Context, pid int, argv []string) (phase, error) {
	facts, err := m.host.Facts(ctx)
	if err != nil || len(argv) == 0 {
		return gone, err
	}
	if facts.OS != "linux" {
		return m.phaseFromPS(ctx, pid, argv)
	}
	current, err := m.commandLine(ctx, pid)
	// The program is left out where arguments identify the member, since it may
	// be a script that runs etcd from another path.
	desired := argv[min(1, len(argv)-1):]
	switch {
	case len(current) < len(desired) || !slices.Equal(current[len(current)-len(desired):], desired):
		return gone, err
	case slices.Contains(current, wrapperName):
		return starting, nil
	}
	return running, nil
}

// lifeless matches the status of a kernel thread, or of a zombie whose threads
// have all ended and so let go of its ports and locks.
var lifeless = regexp.MustCompile(`(?ms)^Kthread:\s+1$|^State:\s+[ZX].*^Threads:\s+[01]$`)

// commandLine is empty for a process that has ended. The kernel also shows an
// empty one in the middle of an exec or an exit, so that is waited out.
func (m *Manager) commandLine(ctx context.Context, pid int) (argv []string, err error) {
	dir := "/proc/" + strconv.Itoa(pid)
	err = change.Poll(ctx, 2*time.Second, func() (bool, error) {
		line, err := m.host.ReadFile(ctx, dir+"/cmdline")
		if len(line) > 0 {
			argv = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
			return true, nil
		}
		var status []byte
		if err == nil {
			status, err = m.host.ReadFile(ctx, dir+"/status")
		}
		if errors.Is(err, fs.ErrNotExist) || lifeless.Match(status) {
			return true, nil
		}
		if err != nil {
			return false, fmt.Errorf("observe process %d: %w", pid, err)
		}
		return false, errNoCommandLine
	})
	if errors.Is(err, errNoCommandLine) {
		return nil, nil
	}
	return argv, err
}

var errNoCommandLine = errors.New("the process has no command line")

// printable finds the pieces of an argument that every ps prints unchanged.
var printable = regexp.MustCompile(`[\w/.,:=@+-]+`)

func (m *Manager) phaseFromPS(ctx context.Context, pid int, argv []string) (phase, error) {
	out, err := m.host.Run(ctx, "ps", "-ww", "-o", "stat=", "-o", "command=", "-p", strconv.Itoa(pid))
	if exit, exited := errors.AsType[*host.ExitError](err); exited && exit.Code == 1 && strings.TrimSpace(exit.Stderr) == "" {
		return gone, nil
	} else if err != nil {
		return gone, fmt.Errorf("observe process %d: %w", pid, err)
	}
	state, command, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	if strings.HasPrefix(state, "Z") {
		return gone, nil
	}
	rest := command
	for _, piece := range printable.FindAllString(strings.Join(argv[min(1, len(argv)-1):], " "), -1) {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		if !found {
			return gone, nil
		}
	}
	if strings.Contains(command, wrapperName) {
		return starting, nil
	}
	return running, nil
}
