package rig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cgroupRecord is the file in a scratch directory that lists the cgroups to remove with it.
const cgroupRecord = "cgroups"

// newCgroups makes a group below this process's own in each hierarchy that systemd tracks services in, and in those of
// the given version 1 controllers. Hosts that shared a group would manage one another's services.
func (s *scratch) newCgroups(name string, controllers ...string) ([]string, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups []string
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		var mounts []string
		switch controller := fields[1]; {
		case controller == "":
			mounts = []string{"", "unified"}
		case controller == "name=systemd":
			mounts = []string{"systemd"}
		case slices.Contains(controllers, controller):
			mounts = []string{controller}
		}
		for _, mount := range mounts {
			parent := filepath.Join("/sys/fs/cgroup", mount, fields[2])
			if _, err := os.Stat(filepath.Join(parent, "cgroup.procs")); err != nil {
				continue
			}
			group := filepath.Join(parent, name)
			if err := appendFile(s.path(cgroupRecord), group+"\n"); err != nil {
				return nil, err
			}
			if err := os.Mkdir(group, 0o755); err != nil {
				return nil, err
			}
			if mount == "cpuset" {
				if err := inheritCpuset(group); err != nil {
					return nil, err
				}
			}
			groups = append(groups, group)
		}
	}
	return groups, nil
}

// inheritCpuset copies the parent's processors and memory nodes. A new version 1 cpuset has none, so no process can join.
func inheritCpuset(group string) error {
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(filepath.Dir(group), name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(group, name), value, 0); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroups waits for the groups to empty, which they do a moment after their host is killed.
func removeCgroups(groups []string) error {
	return poll(context.Background(), 10*time.Second, func() error {
		var errs []error
		for _, group := range groups {
			thaw(group)
			errs = append(errs, removeCgroup(group))
		}
		return errors.Join(errs...)
	})
}

func removeCgroup(group string) error {
	entries, err := os.ReadDir(group)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroup(filepath.Join(group, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := unix.Rmdir(group); err != nil {
		return &fs.PathError{Op: "rmdir", Path: group, Err: err}
	}
	return nil
}

// thaw lets the processes of a paused container die, which they cannot while frozen.
func thaw(group string) {
	_ = filepath.WalkDir(group, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "freezer.state" {
			_ = os.WriteFile(path, []byte("THAWED"), 0) // the group may be gone by now
		}
		return nil
	})
}
