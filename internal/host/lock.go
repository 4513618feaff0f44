package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/localfs"
)

// Lock is a machine's lock, held.
type Lock struct {
	// Release gives the lock up. It may be called again, and after a loss.
	Release func()
	// Lost is closed when the lock ends other than by Release. It is nil for a lock that cannot be lost.
	Lost <-chan struct{}
}

// LockedError is a lock that is held already.
type LockedError struct {
	// Host is the machine's Name.
	Host string
	// Holder is exactly the text given to Lock, or empty if there is none.
	Holder string
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("%s is locked by %s", e.Host, cmp.Or(e.Holder, "another process"))
}

// ErrNeedsRoot is why a user who is not root cannot lock the whole machine.
var ErrNeedsRoot = errors.New("run as root, or keep everything under a directory with " + hint.Root)

func (l *Local) Lock(_ context.Context, holder string) (*Lock, error) {
	path := l.Layout.LockFile()
	top := highestMissing(filepath.Dir(path))
	f, err := l.flock(path)
	// A holder that leaves takes the file and its directories with it.
	for tries := 0; errors.Is(err, fs.ErrNotExist) && tries < 100; tries++ {
		f, err = l.flock(path)
	}
	if errors.Is(err, fs.ErrPermission) && l.Layout.Root == "" {
		return nil, fmt.Errorf("%w: %w", err, ErrNeedsRoot)
	} else if err != nil {
		return nil, err
	}
	// The text is a courtesy: a full disk must not stop the run that would free it.
	_ = f.Truncate(0)
	_, _ = f.WriteString(holder)
	return &Lock{Release: sync.OnceFunc(func() {
		_ = f.Truncate(0)
		if l.Layout.Root != "" {
			_ = os.Remove(path)
			for dir := filepath.Dir(path); Within(dir, top) && unix.Rmdir(dir) == nil; {
				dir = filepath.Dir(dir)
			}
		}
		localfs.Unlock(f)
	})}, nil
}

// highestMissing returns dir, or the highest of its parents that is absent.
func highestMissing(dir string) string {
	if _, err := os.Lstat(filepath.Dir(dir)); errors.Is(err, fs.ErrNotExist) {
		return highestMissing(filepath.Dir(dir))
	}
	return dir
}

// flock returns fs.ErrNotExist when the file was unlinked under it.
func (l *Local) flock(path string) (*os.File, error) {
	if err := makeParents(path); err != nil {
		return nil, fmt.Errorf("lock %s: %w", l.Name(), err)
	}
	// Whoever can read the file can hold the lock.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", l.Name(), err)
	}
	if err = localfs.Lock(f); err == nil {
		return f, nil
	}
	defer f.Close()
	if errors.Is(err, localfs.ErrLocked) {
		return nil, &LockedError{Host: l.Name(), Holder: readHolder(f)}
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// readHolder allows for a holder that has the lock and is about to sign it.
func readHolder(f *os.File) string {
	for range 10 {
		time.Sleep(20 * time.Millisecond)
		if text, _ := io.ReadAll(io.NewSectionReader(f, 0, 4096)); len(text) > 0 {
			return string(text)
		}
	}
	return ""
}
