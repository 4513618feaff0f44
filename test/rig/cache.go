package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// cacheDir defaults to /var/tmp because /tmp is often a tmpfs or an overlay, which cannot hold the hosts' disks.
var cacheDir = sync.OnceValues(func() (string, error) {
	dir := os.Getenv("ETCDFORM_TEST_CACHE")
	if dir == "" {
		dir = fmt.Sprintf("/var/tmp/etcdform-test-%d", os.Geteuid())
	}
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("ETCDFORM_TEST_CACHE must be an absolute path, not %q", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Programs are run from here, often as root, and anyone can make a directory in /var/tmp.
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return "", err
	}
	if int(stat.Uid) != os.Geteuid() {
		return "", fmt.Errorf("the test cache %s belongs to another user: set ETCDFORM_TEST_CACHE", dir)
	}
	return dir, nil
})

// cacheSection returns the directory for one kind of cached thing.
func cacheSection(kind string) (string, error) {
	root, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, kind)
	return dir, os.MkdirAll(dir, 0o755)
}

// cached returns the directory kind/name, which build fills if it does not exist. The directory appears whole or not
// at all, and only one process builds it.
func cached(kind, name string, build func(dir string) error) (string, error) {
	section, err := cacheSection(kind)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(section, name)
	held, err := lock(dir+".lock", unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := errors.Join(removeTree(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", fmt.Errorf("build %s %s: %w", kind, name, err)
	}
	return dir, os.Rename(partial, dir)
}

// lock takes a flock that lasts until the file is closed.
func lock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}
