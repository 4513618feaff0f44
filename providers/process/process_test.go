//go:build linux

package process_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/managertest"
	"github.com/etcdform/etcdform/providers/process"
	"github.com/etcdform/etcdform/test/advice"
	"github.com/etcdform/etcdform/test/rig"
)

func subject(t *testing.T, h host.Host) managertest.Subject {
	return managertest.Subject{
		Manager:  process.New(h),
		Host:     h,
		Etcd:     providers.Etcd{Program: filepath.Join(rig.Etcd(t, rig.V36), "etcd")},
		FreePort: func(t *testing.T) int { return rig.FreePorts(t, 1)[0] },
	}
}

func rooted(t *testing.T) *host.Local { return &host.Local{Layout: host.Layout{Root: t.TempDir()}} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSuite(t *testing.T) { managertest.Run(t, subject(t, rooted(t))) }

// withoutProc has the manager use ps, as on macOS.
type withoutProc struct{ *host.Local }

func (h withoutProc) Facts(ctx context.Context) (host.Facts, error) {
	facts, err := h.Local.Facts(ctx)
	facts.OS = "darwin"
	return facts, err
}

func TestSuiteWithPS(t *testing.T) {
	rig.Need(t, "ps")
	managertest.Run(t, subject(t, withoutProc{rooted(t)}))
}

func TestAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		rig.Skip(t, "running as another user needs root")
	}
	h := rooted(t)
	s := subject(t, h)
	must(t, os.Chmod(filepath.Dir(h.Layout.Root), 0o755))
	must(t, os.Chmod(h.Layout.Root, 0o755))
	program := h.Layout.Path("/etcd")
	must(t, exec.Command("install", "-m", "755", s.Etcd.Program, program).Run())
	s.User, s.Etcd.Program = "nobody", program
	m := s.NewMember(t, "a", "")
	m.Define()

	// The user cannot reach its pid file.
	must(t, os.Mkdir(h.Layout.Path("/run"), 0o700))
	advice.Words("the process did not write").In(t, fmt.Sprint(s.Manager.Start(t.Context(), m.Service)))
	if log := m.Log(); !strings.Contains(log, "Permission denied") {
		t.Errorf("the log lacks the cause: %s", log)
	}
	must(t, os.Chmod(h.Layout.Path("/run"), 0o755))

	info, err := h.Stat(t.Context(), fmt.Sprintf("/proc/%d", m.Serve().PID))
	if err != nil || info.UID == 0 {
		t.Errorf("the process belongs to %d: %v", info.UID, err)
	}
}

func TestRecycledPIDIsLeftAlone(t *testing.T) {
	h := rooted(t)
	m := subject(t, h).NewMember(t, "a", "")
	m.Service.Args = []string{"--version"}
	m.Define()
	m.Start()
	m.AwaitCrash()

	other := exec.Command("sleep", "600")
	must(t, other.Start())
	defer func() { _ = other.Process.Kill() }()
	must(t, os.WriteFile(filepath.Join(h.Layout.Runtime("a"), "pid"), fmt.Appendln(nil, other.Process.Pid), 0o644))
	if state := m.Observe(); state.Running || !state.Crashed {
		t.Errorf("with another program's pid: %+v", state)
	}
	m.Stop()
	must(t, other.Process.Kill())
	if err := other.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the other program ended with %v", err)
	}
}

func TestRemoveLeavesOnlyData(t *testing.T) {
	h := rooted(t)
	s := subject(t, h)
	m := s.NewMember(t, "a", "")
	m.Define()
	m.Serve()
	must(t, s.Manager.Remove(t.Context(), m.Service))
	for _, dir := range []string{"/etc", "/run", "/var/log"} {
		if _, err := os.Stat(h.Layout.Path(dir)); err == nil {
			t.Errorf("%s is left", dir)
		}
	}
}
