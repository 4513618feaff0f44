package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/record"
)

// lockAttempts bounds the races with runs that are just locking or unlocking.
const lockAttempts = 50

// Lock implements record.Backend with flock. The lock is lost if its file is removed.
func (l Backend) Lock(ctx context.Context, workspace string, h record.Holder) (context.Context, func(), error) {
	path := l.path(workspace) + ".lock"
	f, err := flock(path)
	for attempt := 1; isRace(err) && attempt < lockAttempts; attempt++ {
		time.Sleep(2 * time.Millisecond)
		f, err = flock(path)
	}
	if _, locked := errors.AsType[*record.LockedError](err); locked {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, fmt.Errorf("lock the record: %w", err)
	}
	release := func() {
		// A file that stays is harmless, and only an unused directory is removed.
		if !localfs.Removed(f) {
			_ = os.Remove(path)
		}
		removeIfUnused(filepath.Dir(path))
		localfs.Unlock(f)
	}
	if err := errors.Join(f.Truncate(0), json.NewEncoder(f).Encode(h)); err != nil {
		release()
		return nil, nil, fmt.Errorf("lock the record: %w", err)
	}
	held, unlock := record.Hold(ctx, release, func(watching context.Context) error {
		for change.Sleep(watching, 100*time.Millisecond) == nil {
			if localfs.Removed(f) {
				return record.ErrTakenAway
			}
		}
		return nil
	})
	return held, unlock, nil
}

func (l Backend) Unlock(_ context.Context, workspace, id string) error {
	path := l.path(workspace) + ".lock"
	signed, err := os.ReadFile(path)
	var h record.Holder
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return record.UnlockFailure(filepath.Dir(path), err)
	case json.Unmarshal(signed, &h) != nil:
		return record.UnlockFailure(filepath.Dir(path), record.ErrNotLocked)
	case h.ID != id:
		return record.UnlockFailure(filepath.Dir(path), record.WrongID(h))
	}
	if err := os.Remove(path); err != nil {
		return record.UnlockFailure(filepath.Dir(path), err)
	}
	removeIfUnused(filepath.Dir(path))
	return nil
}

// isRace is true while another run is removing the lock, or has yet to sign it.
func isRace(err error) bool {
	if locked, ok := errors.AsType[*record.LockedError](err); ok {
		return locked.Holder.ID == ""
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)
}

func flock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, err
	}
	if err = localfs.Lock(f); err == nil {
		return f, nil
	}
	defer f.Close()
	if errors.Is(err, localfs.ErrLocked) {
		locked := &record.LockedError{Place: filepath.Dir(path)}
		_ = json.NewDecoder(f).Decode(&locked.Holder) // the holder stays unknown
		return nil, locked
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}
