package rig

import (
	"fmt"
	"os"
	"path/filepath"
)

// Utilities are a replacement for GNU's coreutils, by the name of Debian's package.
type Utilities string

const (
	Uutils  Utilities = "rust-coreutils"
	Busybox Utilities = "busybox"
)

// UseUtilities puts the package's programs in /usr/local/bin, ahead of the host's own, and takes any earlier ones away.
// With Busybox, /bin/sh is busybox's too.
func (h *Host) UseUtilities(u Utilities) {
	h.lab.t.Helper()
	dir, err := u.unpack()
	must(h.lab.t, err)
	h.Sh(`PATH=/usr/bin; find /usr/local/bin -lname '/usr/local/lib/utilities/*' -delete; ln -sf dash /bin/sh`)
	link := `PATH=/usr/bin; program=/usr/local/lib/utilities/%s; for name in %s; do ln -s $program /usr/local/bin/$name; done`
	switch u {
	case Uutils:
		h.Install(filepath.Join(dir, "usr/bin/coreutils"), "/usr/local/lib/utilities/coreutils")
		h.Sh(fmt.Sprintf(link, "coreutils", `$($program --help | sed '1,/defined functions/d' | tr -d ,)`))
	case Busybox:
		h.Install(filepath.Join(dir, "bin/busybox"), "/usr/local/lib/utilities/busybox")
		h.Sh(fmt.Sprintf(link, "busybox", `busybox $($program --list | grep -vx busybox)`) + `; ln -sf $program /bin/sh`)
	}
}

// unpack returns a directory with the files of the package.
func (u Utilities) unpack() (string, error) {
	return cached("utilities", string(u), func(dir string) error {
		deb, err := downloadPackage(dir, string(u))
		if err != nil {
			return err
		}
		if err := run(command(nil, "dpkg", "-x", deb, dir)); err != nil {
			return err
		}
		return os.Remove(deb)
	})
}
