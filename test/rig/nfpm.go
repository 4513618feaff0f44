package rig

import (
	"os"
	"path/filepath"
	"testing"
)

const nfpmModule = "packaging/nfpm"

// NFPM returns the path of the nfpm that `make dist` uses.
func NFPM(t testing.TB) string {
	t.Helper()
	path, err := nfpm()
	must(t, err)
	return path
}

func nfpm() (string, error) {
	root, err := repoRoot()
	if err != nil {
		return "", err
	}
	pins, err := os.ReadFile(filepath.Join(root, nfpmModule, "go.mod"))
	if err != nil {
		return "", err
	}
	dir, err := cached("nfpm", shortHash(string(pins)), func(dir string) error {
		return goBuild(nfpmModule, "github.com/goreleaser/nfpm/v2/cmd/nfpm", filepath.Join(dir, "nfpm"))
	})
	return filepath.Join(dir, "nfpm"), err
}
