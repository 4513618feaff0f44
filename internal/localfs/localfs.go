// Package localfs locks and replaces files on this machine.
package localfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked is a flock that is held through another descriptor.
const ErrLocked = unix.EWOULDBLOCK

// Lock takes an exclusive flock without waiting. A holder may remove its file, and a lock on a removed file excludes
// nobody: Lock then returns fs.ErrNotExist, and the caller should open the path again.
func Lock(f *os.File) error {
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	if Removed(f) {
		return fs.ErrNotExist
	}
	return nil
}

// Unlock closes a locked file. Closing alone would keep the lock while a child between fork and exec shares the file.
func Unlock(f *os.File) {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	_ = f.Close()
}

// Removed reports whether the path by which f was opened no longer leads to f.
func Removed(f *os.File) bool {
	opened, openedErr := f.Stat()
	named, namedErr := os.Stat(f.Name())
	return openedErr != nil || namedErr != nil || !os.SameFile(opened, named)
}

// Replace atomically and durably replaces path with a new file, which is created as temporary and written by fill.
// The umask applies to perm. A failure leaves the old file in place.
func Replace(path, temporary string, perm fs.FileMode, fill func(*os.File) error) error {
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err := cmp.Or(fill(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return Rename(temporary, path)
}

// Rename is durable and, unlike os.Rename, also replaces an empty directory.
func Rename(from, to string) error {
	if err := unix.Rename(from, to); err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Create never replaces a file, and leaves none behind that is incomplete.
func Create(name string, content []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o666))
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}
