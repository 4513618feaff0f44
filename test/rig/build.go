package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Etcdform returns the absolute path of a static etcdform that any user can run: $ETCDFORM_TEST_BINARY, or else one
// built from this checkout, once per process.
func Etcdform(t testing.TB) string {
	t.Helper()
	path, err := etcdformBinary()
	must(t, err)
	return path
}

// binaryScratch is never released: it lasts as long as the process, and a later sweep removes it.
var binaryScratch *scratch

var etcdformBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ETCDFORM_TEST_BINARY"); path != "" {
		if !filepath.IsAbs(path) {
			return "", fmt.Errorf("ETCDFORM_TEST_BINARY must be an absolute path, not %q", path)
		}
		return path, nil
	}
	root, err := repoRoot()
	if err != nil {
		return "", err
	}
	section, err := cacheSection("etcdform")
	if err != nil {
		return "", err
	}
	// A stable path lets go build skip the link when nothing has changed.
	latest := filepath.Join(section, shortHash(root))
	held, err := lock(latest+".lock", unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if err := goBuild(".", "./cmd/etcdform", latest); err != nil {
		return "", err
	}
	// The hard link keeps this build when another process makes a newer one.
	if binaryScratch, err = newScratch(); err != nil {
		return "", err
	}
	path := binaryScratch.path("etcdform")
	if err := os.Link(latest, path); err != nil {
		return "", err
	}
	return path, os.Chmod(path, 0o755)
})

// goBuild builds a static, stripped program in a module given relative to the repository.
func goBuild(module, pkg, out string, flags ...string) error {
	root, err := repoRoot()
	if err != nil {
		return err
	}
	return run(goBuildCommand(filepath.Join(root, module), pkg, out, flags...))
}

func goBuildCommand(dir, pkg, out string, flags ...string) *exec.Cmd {
	args := slices.Concat([]string{"build", "-ldflags=-s -w", "-o", out}, flags, []string{pkg})
	cmd := command([]string{"CGO_ENABLED=0", "GOWORK=off"}, "go", args...)
	cmd.Dir = dir
	return cmd
}

func repoRoot() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not inside a checkout of etcdform", startDir)
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}
