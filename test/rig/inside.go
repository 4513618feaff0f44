package rig

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const insidePath = "/opt/test/etcdform.test"

// Inside reports whether this process was started on a test host by RunInside. Only then may a test change the machine
// that it runs on.
func Inside() bool { return os.Args[0] == insidePath }

// RunInside runs the top-level test t again, as root on the host and with more NAME=VALUE variables, and fails if that
// does. A choice of subtests by -run carries over.
func (h *Host) RunInside(t *testing.T, env ...string) {
	t.Helper()
	binary, err := os.Executable()
	must(t, err)
	if command(nil, "ldd", binary).Run() == nil {
		// A binary that needs this machine's libc, as with -race, may not run there.
		binary = filepath.Join(t.TempDir(), "static.test")
		build := command([]string{"CGO_ENABLED=0"}, "go", "test", "-c", "-race=false", "-o", binary, ".")
		build.Dir = startDir
		must(t, run(build))
	}
	h.Install(binary, insidePath)
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	inside := h.Command("root", insidePath, "-test.run=^"+t.Name()+"$/"+subtests, "-test.v", "-test.parallel=6", "-test.timeout=5m")
	inside.Env = append(inside.Env, env...)
	out, err := inside.CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
}
