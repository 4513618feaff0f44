package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/localfs"
)

func (*Local) Stat(_ context.Context, path string) (Info, error) {
	fi, err := os.Lstat(path)
	if err != nil {
		return Info{}, err
	}
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return Info{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	info := Info{Mode: fi.Mode(), Size: fi.Size(), UID: int(st.Uid), GID: int(st.Gid)}
	info.Stamp = Stamp(info.Size, st.Ctim.Sec, st.Ctim.Nsec)
	if fi.Mode()&fs.ModeSymlink != 0 {
		info.Link, err = os.Readlink(path)
	}
	return info, err
}

// Stamp builds Info.Stamp from the inode's change time, which no call can set back.
func Stamp(size, seconds, nanoseconds int64) string {
	return fmt.Sprintf("%d@%d.%09d", size, seconds, nanoseconds)
}

func (*Local) ReadFile(_ context.Context, path string) ([]byte, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// openRegular refuses pipes and devices, which could be read for ever.
func openRegular(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if fi, err := f.Stat(); err != nil || !fi.Mode().IsRegular() {
		f.Close()
		return nil, errors.Join(fmt.Errorf("%s is not a regular file", path), err)
	}
	return f, nil
}

func (*Local) ReadDir(_ context.Context, path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (*Local) Digest(_ context.Context, path string) (string, error) {
	f, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// TemporaryName is where a file is written before it is renamed to path.
func TemporaryName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".etcdform-"+rand.Text()[:8])
}

func (*Local) WriteFile(_ context.Context, path string, content io.Reader, access Access) error {
	if err := makeParents(path); err != nil {
		return err
	}
	err := localfs.Replace(path, TemporaryName(path), 0o600, func(f *os.File) error {
		_, err := io.Copy(f, content)
		if err == nil && access.Owner != nil {
			err = f.Chown(access.Owner.UID, access.Owner.GID)
		}
		return cmp.Or(err, f.Chmod(access.Mode))
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func (l *Local) MkdirAll(ctx context.Context, path string, access Access) error {
	if err := makeParents(path); err != nil {
		return err
	}
	if err := os.Mkdir(path, access.Mode); err != nil {
		if fi, statErr := os.Stat(path); statErr != nil || !fi.IsDir() {
			return err
		}
	}
	return l.SetAccess(ctx, path, access)
}

func makeParents(path string) error {
	dir := filepath.Dir(path)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}

func (*Local) SetAccess(_ context.Context, path string, access Access) error {
	if access.Owner != nil {
		if err := os.Chown(path, access.Owner.UID, access.Owner.GID); err != nil {
			return err
		}
	}
	return os.Chmod(path, access.Mode)
}

func (*Local) Symlink(_ context.Context, target, path string) error {
	if err := makeParents(path); err != nil {
		return err
	}
	temporary := TemporaryName(path)
	if err := os.Symlink(target, temporary); err != nil {
		return err
	}
	defer os.Remove(temporary)
	return localfs.Rename(temporary, path)
}

func (*Local) Rename(_ context.Context, from, to string) error { return localfs.Rename(from, to) }

func (*Local) RemoveAll(_ context.Context, path string) error { return os.RemoveAll(path) }
