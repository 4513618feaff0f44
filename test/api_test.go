package test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/etcdform/etcdform/test/rig"
)

const module = "github.com/etcdform/etcdform"

// goCommand allows for a build under the race detector with a cold cache.
func goCommand(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "GOWORK=off"), env...)
	out, err := cmd.CombinedOutput()
	must(t, unless(err == nil, "%s: %v\n%s", cmd, err, out))
	return string(out)
}

func TestAPILinksNoServer(t *testing.T) {
	t.Parallel()
	for _, pkg := range strings.Fields(goCommand(t, "..", nil, "list", "-deps", module)) {
		for _, heavy := range []string{"go.etcd.io/etcd/server/", "go.etcd.io/etcd/etcdctl/", "go.etcd.io/etcd/etcdutl/"} {
			if strings.HasPrefix(pkg, heavy) {
				t.Errorf("the API links %s", pkg)
			}
		}
	}
}

func TestAPIFromAnotherModule(t *testing.T) {
	t.Parallel()
	rig.Need(t, "gcc") // for the race detector
	checkout, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/installer")))
	sums := readFile(t, "../go.sum")
	must(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644))
	// With every requirement listed, as go mod tidy would leave them, Go needs only the modules that it already has.
	manifest := readFile(t, "../go.mod")
	manifest = bytes.Replace(manifest, []byte("module "+module), []byte("module example.com/installer"), 1)
	manifest = fmt.Appendf(manifest, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", module, checkout)
	must(t, os.WriteFile(filepath.Join(dir, "go.mod"), manifest, 0o644))
	goCommand(t, dir, []string{"CGO_ENABLED=1", "GOPROXY=off"}, "build", "-race", "-ldflags=-s -w", "-o", "installer", ".")

	roots, elsewhere := t.TempDir(), t.TempDir()
	t.Cleanup(func() { killUnder(t, roots) })
	args := []string{filepath.Join(rig.Etcd(t, rig.V36), "etcd"), roots}
	for _, port := range rig.FreePorts(t, 4) {
		args = append(args, fmt.Sprint(port))
	}
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "installer"), args...)
	// The API must neither see this variable nor touch this directory.
	cmd.Dir, cmd.Env = elsewhere, []string{"ETCDFORM_VAR_greeting=ambient", "HOME=" + elsewhere}
	out, err := cmd.CombinedOutput()
	equal(t, "output", string(out), "ok\n")
	must(t, err)
	left, err := os.ReadDir(elsewhere)
	must(t, err)
	equal(t, "files in the working directory", len(left), 0)
}
