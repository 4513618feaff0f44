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

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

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
	actual, err := m.commandLine(ctx, pid)
	// The program is left out where arguments identify the member, since it may
	// be a script that runs etcd from another path.
	want := argv[min(1, len(argv)-1):]
	switch {
	case len(actual) < len(want) || !slices.Equal(actual[len(actual)-len(want):], want):
		return gone, err
	case slices.Contains(actual, wrapperName):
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
	if exit := (*host.ExitError)(nil); errors.As(err, &exit) && exit.Code == 1 && strings.TrimSpace(exit.Stderr) == "" {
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
		if _, rest, found = strings.Cut(rest, piece); !found {
			return gone, nil
		}
	}
	if strings.Contains(command, wrapperName) {
		return starting, nil
	}
	return running, nil
}
