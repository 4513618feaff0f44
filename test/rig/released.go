package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Releases are the commits that were released, oldest first. Every later build must open what they left on a host.
var Releases = []string{"eb7ba30"}

// Released returns the absolute path of a static etcdform built from that commit of the repository's history.
//
// It skips the test if the sources came without the commit, even with CI=true: a shallow clone or an archive of the
// sources is not broken.
func Released(t testing.TB, commit string) string {
	t.Helper()
	path, err := releasedBinary(commit)
	if reason, ok := errors.AsType[unavailable](err); ok {
		if skips := os.Getenv("ETCDFORM_TEST_SKIPS"); skips != "" {
			must(t, appendFile(skips, fmt.Sprintf("SKIPPED %s: %s\n", t.Name(), reason)))
		}
		t.Skipf("skipped %s: %s", t.Name(), reason)
	}
	must(t, err)
	return path
}

func releasedBinary(commit string) (string, error) {
	root, err := repoRoot()
	if err != nil {
		return "", err
	}
	hash, err := resolveCommit(root, commit)
	if err != nil {
		return "", err
	}
	dir, err := cached("released", hash, func(dir string) error {
		source, archive := filepath.Join(dir, "source"), filepath.Join(dir, "source.tar")
		if err := run(command(nil, "git", "-C", root, "archive", "--prefix=source/", "--output", archive, hash)); err != nil {
			return err
		}
		if err := run(command(nil, "tar", "-xf", archive, "-C", dir)); err != nil {
			return err
		}
		if err := run(goBuildCommand(source, "./cmd/etcdform", filepath.Join(dir, "etcdform"), "-buildvcs=false")); err != nil {
			return err
		}
		return errors.Join(os.Remove(archive), os.RemoveAll(source))
	})
	return filepath.Join(dir, "etcdform"), err
}

// resolveCommit returns the full hash of a commit in the clone at root.
func resolveCommit(root, commit string) (string, error) {
	if _, err := os.Stat(filepath.Join(root, ".git")); errors.Is(err, fs.ErrNotExist) {
		return "", unavailable("the sources have no .git to build release " + commit + " from")
	}
	out, err := output(command(nil, "git", "-C", root, "rev-parse", "--verify", "--quiet", commit+"^{commit}"))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", unavailable("this clone lacks the released commit " + commit + " (`git fetch --unshallow` gets it)")
	} else if err != nil {
		return "", fmt.Errorf("find commit %s: %w", commit, err)
	}
	return strings.TrimSpace(string(out)), nil
}
