package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/scratch"
)

// Directory is a Bucket on this machine. The first Put creates it.
type Directory string

func (d Directory) path(name string) string { return filepath.Join(string(d), name) }

func (d Directory) List(context.Context) (objects []Object, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// A file that another run has just deleted is left out.
		if info, err := os.Stat(d.path(entry.Name())); err == nil && info.Mode().IsRegular() {
			objects = append(objects, Object{Name: entry.Name(), Size: info.Size()})
		} else if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return objects, nil
}

func (d Directory) Get(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d Directory) Put(ctx context.Context, name string, content io.Reader, _ int64) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	partial, err := scratch.New(string(d))
	if err != nil {
		return err
	}
	defer partial.Remove()
	return localfs.Replace(d.path(name), filepath.Join(partial.Path, name), 0o600, func(f *os.File) error {
		_, err := io.Copy(f, change.Interruptible(ctx, content))
		return err
	})
}

func (d Directory) Delete(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d Directory) Sweep(context.Context, func(string) bool) { scratch.Sweep(string(d)) }

func (Directory) Close() {}
