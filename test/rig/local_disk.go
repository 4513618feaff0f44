package rig

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Disk returns an empty directory on this machine. With a size in bytes it is a filesystem of its own, which needs root.
func Disk(t testing.TB, size int) string {
	t.Helper()
	if size > 0 && os.Geteuid() != 0 {
		Skip(t, "a small disk needs root")
	}
	s, err := newScratch()
	must(t, err)
	t.Cleanup(func() { must(t, s.remove()) })
	dir := s.path("disk")
	must(t, os.Mkdir(dir, 0o755))
	if size > 0 {
		must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	}
	return dir
}

// Pin keeps even root from deleting a file in a Disk, by mounting it on itself.
func Pin(t testing.TB, file string) (release func()) {
	t.Helper()
	must(t, unix.Mount(file, file, "", unix.MS_BIND, ""))
	return func() { must(t, unix.Unmount(file, unix.MNT_DETACH)) }
}
