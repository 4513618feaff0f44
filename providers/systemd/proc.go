package systemd

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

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

	var environ, cmdline []byte
	var user, tainted string
	var group errgroup.Group
	group.Go(func() (err error) { environ, err = read("environ"); return err })
	group.Go(func() (err error) { cmdline, err = read("cmdline"); return err })
	group.Go(func() error {
		text, err := read("status")
		if found := realUID.FindSubmatch(text); found != nil {
			user, err = m.userName(ctx, string(found[1]), st.user)
		}
		return err
	})
	if !state.Foreign {
		group.Go(func() (err error) { tainted, err = m.taint(ctx, at); return err })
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
	state.Running, state.Starting, state.PID = true, false, st.pid
	state.Argv, state.Env, state.User, state.Tainted = splitNUL(cmdline), splitNUL(environ), user, tainted
	return nil
}

// userName prefers the unit's spelling, and gives the number of a user who has
// no name.
func (m *Manager) userName(ctx context.Context, uid, declared string) (string, error) {
	if uid == declared || (uid == "0" && declared == "") {
		return declared, nil
	}
	if name, ok := m.users.Load(uid); ok {
		return name.(string), nil
	}
	out, err := m.host.Run(ctx, "id", "-nu", uid)
	if exit := (*host.ExitError)(nil); errors.As(err, &exit) {
		return uid, nil
	} else if err != nil {
		return "", err
	}
	name := strings.TrimSpace(string(out))
	m.users.Store(uid, name)
	return name, nil
}
