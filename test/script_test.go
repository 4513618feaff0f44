package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/etcdform/etcdform/test/rig"
)

// TestScripts runs testdata/script. Scripts start no member, but they pass --root $ROOT and use $URL1 to $URL4, which
// are free, so that a check that fails to refuse cannot reach anything of this machine's.
func TestScripts(t *testing.T) {
	t.Parallel()
	binary := rig.Etcdform(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			root, bin := filepath.Join(env.WorkDir, "root"), filepath.Join(env.WorkDir, ".bin")
			env.Defer(func() { killUnder(t, root) })
			env.Setenv("ROOT", root)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
			for i, port := range rig.FreePorts(t, 4) {
				env.Setenv(fmt.Sprint("PORT", i+1), strconv.Itoa(port))
				env.Setenv(fmt.Sprint("URL", i+1), fmt.Sprint("http://127.0.0.1:", port))
			}
			return errors.Join(os.Mkdir(bin, 0o755), os.Symlink(binary, filepath.Join(bin, "etcdform")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"refused": refusedCommand},
	})
}

// refusedCommand is `refused FILE`: apply exits with 1, which a crash does not, and has installed and started nothing.
func refusedCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: refused FILE")
	}
	err := ts.Exec("etcdform", "apply", "--root", ts.Getenv("ROOT"), args[0])
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		ts.Fatalf("want exit 1, got %v", err)
	}
	for _, dir := range []string{"opt", "etc", "usr", "var/lib/etcd"} {
		if _, err := os.Stat(filepath.Join(ts.Getenv("ROOT"), dir)); err == nil {
			ts.Fatalf("the run made %s", dir)
		}
	}
}
