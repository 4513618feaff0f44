package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// rootDir returns where local files go. Empty means the system's own places.
func (a *app) rootDir() (string, error) {
	if a.root != "" {
		return filepath.Abs(a.root)
	}
	if os.Geteuid() == 0 {
		return "", nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "etcdform"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil || !filepath.IsAbs(home) {
		return "", errors.New("there is no home directory to keep etcd in: set HOME or XDG_DATA_HOME, or give --root DIR")
	}
	return filepath.Join(home, ".local", "share", "etcdform"), nil
}

func cacheDir() (string, error) {
	if cache, err := os.UserCacheDir(); err == nil && filepath.IsAbs(cache) && hasHome() {
		return filepath.Join(cache, "etcdform"), nil
	}
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), "etcdform-cache-"+strconv.Itoa(os.Geteuid())))
	if err != nil {
		return "", err
	}
	// Anyone can take a name in the temporary directory, and programs are
	// installed from this one.
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%w; set XDG_CACHE_HOME to a directory for downloads", err)
	}
	if info, err := os.Lstat(dir); err != nil || !isPrivateDir(info) {
		return "", fmt.Errorf("%s is not a private directory of this user; set XDG_CACHE_HOME to one for downloads", dir)
	}
	return dir, nil
}

// hasHome is false for system accounts, whose HOME often names nothing.
func hasHome() bool {
	_, err := os.Stat(os.Getenv("HOME"))
	return err == nil || os.Getenv("XDG_CACHE_HOME") != ""
}

func isPrivateDir(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && info.Mode().Perm()&0o022 == 0 && int(stat.Uid) == os.Geteuid()
}
