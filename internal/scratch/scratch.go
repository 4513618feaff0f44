// Package scratch keeps large temporary files on this machine. A run holds a flock on each of its directories, so a
// directory without one is a killed run's, and the next run removes it.
package scratch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/localfs"
)

// prefix hides a directory that stands among the user's snapshots.
const prefix = ".etcdform-scratch-"

var (
	ours = regexp.MustCompile(`^\.etcdform-scratch-\d+$`)
	// unlocked matches what earlier releases left, which took no lock: a restore's directory, and a partial file.
	unlocked = regexp.MustCompile(`^(etcdform-restore-\d+|\..+\.etcdform-[A-Z2-7]{8})$`)
)

// unlockedAge is far beyond the time that a live run leaves such a file unchanged.
const unlockedAge = 24 * time.Hour

// Dir is a private directory that lasts until Remove, or until the next Sweep after this process.
type Dir struct {
	Path string
	lock *os.File
}

// New makes a directory in parent.
func New(parent string) (*Dir, error) {
	for range 10 {
		path, err := os.MkdirTemp(parent, prefix)
		if err != nil {
			return nil, err
		}
		lock, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		// On a filesystem without locks, Sweep cannot take a lock either.
		if err := localfs.Lock(lock); !errors.Is(err, localfs.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			return &Dir{Path: path, lock: lock}, nil
		}
		// Another run's Sweep came between the making and the lock.
		lock.Close()
	}
	return nil, errors.New("another program keeps removing new directories in " + parent)
}

// plainDir matches a directory that leaves a socket's name room in its 104 bytes, and that can stand in a list of URLs.
var plainDir = regexp.MustCompile(`^/[\w./-]{0,35}$`)

// ForSockets is New for a directory of Unix sockets, whose names may have 35 bytes.
func ForSockets() (*Dir, error) {
	if parent := os.TempDir(); plainDir.MatchString(parent) {
		return New(parent)
	}
	return New("/tmp")
}

// Remove deletes the directory. What it cannot delete is left to the next Sweep.
func (d *Dir) Remove() {
	_ = os.RemoveAll(d.Path)
	d.lock.Close()
}

// Sweep removes what this user's killed runs left in parent. It reports nothing, as no run depends on it.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if ours.MatchString(entry.Name()) || (unlocked.MatchString(entry.Name()) && isOld(entry)) {
			removeUnlessLocked(filepath.Join(parent, entry.Name()))
		}
	}
}

func isOld(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > unlockedAge
}

func removeUnlessLocked(path string) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) == nil && int(stat.Uid) == os.Geteuid() && localfs.Lock(f) == nil {
		_ = os.RemoveAll(path)
	}
}
