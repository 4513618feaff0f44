package local

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// ownDir is the name of a directory that holds nothing but records.
	ownDir     = ".etcdform"
	ignoreFile = ".gitignore"
	ignoreAll  = "*\n"
)

// hideFromGit leaves alone a directory that the user chose, which may hold other
// things. It is a courtesy, and so cannot fail a run.
func hideFromGit(dir string) {
	path := filepath.Join(dir, ignoreFile)
	if _, err := os.Lstat(path); err != nil && filepath.Base(dir) == ownDir {
		_ = os.WriteFile(path, []byte(ignoreAll), 0o644)
	}
}

// removeIfUnused removes a directory that holds at most what hideFromGit wrote.
func removeIfUnused(dir string) {
	if entries, _ := os.ReadDir(dir); len(entries) == 1 && filepath.Base(dir) == ownDir {
		path := filepath.Join(dir, ignoreFile)
		if text, _ := os.ReadFile(path); string(text) == ignoreAll {
			_ = os.Remove(path)
		}
	}
	_ = unix.Rmdir(dir)
}
