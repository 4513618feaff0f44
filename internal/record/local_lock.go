package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// lockAttempts bounds the races with runs that are just locking or unlocking.
const lockAttempts = 50

var errLockMoved = errors.New("the lock file keeps being removed")

// Lock implements Backend with flock, which is never lost.
func (l Local) Lock(ctx context.Context, workspace string, h Holder) (context.Context, func(), error) {
	path := l.path(workspace) + ".lock"
	f, err := flock(path)
	for attempt := 1; unsettled(err) && attempt < lockAttempts; attempt++ {
		time.Sleep(2 * time.Millisecond)
		f, err = flock(path)
	}
	if _, locked := errors.AsType[*LockedError](err); locked {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, fmt.Errorf("lock the record: %w", err)
	}
	unlock := sync.OnceFunc(func() {
		// A file that stays is harmless, and the directory goes only if it is empty.
		_ = os.Remove(path)
		_ = unix.Rmdir(filepath.Dir(path))
		_ = f.Close()
	})
	if err := errors.Join(f.Truncate(0), json.NewEncoder(f).Encode(h)); err != nil {
		unlock()
		return nil, nil, fmt.Errorf("lock the record: %w", err)
	}
	return ctx, unlock, nil
}

// unsettled is true while another run is removing the lock, or has yet to sign it.
func unsettled(err error) bool {
	if locked, ok := errors.AsType[*LockedError](err); ok {
		return locked.Holder.ID == ""
	}
	return errors.Is(err, errLockMoved) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)
}

func flock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, err
	}
	switch err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		locked := &LockedError{Place: filepath.Dir(path)}
		_ = json.NewDecoder(f).Decode(&locked.Holder) // it stays unknown
		err = locked
	case err != nil:
	case !isAt(f, path):
		err = errLockMoved
	default:
		return f, nil
	}
	_ = f.Close()
	return nil, err
}

func isAt(f *os.File, path string) bool {
	opened, openedErr := f.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}
