package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// scratch is a directory that belongs to a live process. A lock proves that; unlike a pid, it cannot be inherited by
// a stranger.
type scratch struct {
	dir   string
	owner *os.File
}

// newScratch also removes the scratch directories of dead processes.
func newScratch() (*scratch, error) {
	section, err := cacheSection("scratch")
	if err != nil {
		return nil, err
	}
	// Keeps other processes from sweeping the new directory before it is locked.
	held, err := lock(section+".lock", unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	sweep(section)
	dir, err := os.MkdirTemp(section, "")
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	owner, err := lock(filepath.Join(dir, "owner"), unix.LOCK_EX)
	return &scratch{dir: dir, owner: owner}, err
}

func sweep(section string) {
	entries, _ := os.ReadDir(section)
	for _, entry := range entries {
		dir := filepath.Join(section, entry.Name())
		if owner, err := lock(filepath.Join(dir, "owner"), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			// A failure here is not this test's, and the next sweep tries again.
			_ = (&scratch{dir: dir, owner: owner}).clear()
		}
	}
}

func (s *scratch) path(elem ...string) string {
	return filepath.Join(s.dir, filepath.Join(elem...))
}

// remove deletes the directory, what is mounted in it, and the cgroups recorded in it.
func (s *scratch) remove() error {
	// A sweep that came by halfway would recreate the owner file.
	held, err := lock(filepath.Dir(s.dir)+".lock", unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	return s.clear()
}

func (s *scratch) clear() error {
	defer s.owner.Close()
	groups, err := os.ReadFile(s.path(cgroupRecord))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := removeCgroups(strings.Fields(string(groups))); err != nil {
		return err
	}
	return removeTree(s.dir)
}

// removeTree unmounts first, so that it never deletes through a mount.
func removeTree(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(string(table)), "\n")) {
		point := strings.ReplaceAll(strings.Fields(line)[1], `\040`, " ")
		if strings.HasPrefix(point, dir+"/") {
			if err := unix.Unmount(point, unix.MNT_DETACH); err != nil {
				return fmt.Errorf("unmount %s: %w", point, err)
			}
		}
	}
	return os.RemoveAll(dir)
}
