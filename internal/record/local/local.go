// Package local keeps records in a directory of this machine.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/etcdform/etcdform/internal/localfs"
	"github.com/etcdform/etcdform/internal/record"
)

// Backend implements record.Backend.
type Backend record.Local

func (l Backend) name(workspace string) string {
	name := url.QueryEscape(workspace)
	if l.Root != "" {
		name += "@" + record.Fingerprint(l.Root)
	}
	return name + ".json"
}

// path is where a workspace's record is written.
func (l Backend) path(workspace string) string {
	if l.Spare != "" {
		spare := filepath.Join(l.Spare, l.name(workspace))
		if _, err := os.Stat(spare); err == nil || !writable(l.Dir) {
			return spare
		}
	}
	return filepath.Join(l.Dir, l.name(workspace))
}

func writable(dir string) bool {
	err := unix.Access(dir, unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return writable(filepath.Dir(dir))
	}
	return err == nil
}

func (l Backend) Get(_ context.Context, workspace string) (*record.Record, error) {
	// A record that was written before Dir became read-only still counts.
	for _, path := range []string{l.path(workspace), filepath.Join(l.Dir, l.name(workspace))} {
		stored, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the record: %w", err)
		}
		r, err := record.Decode(stored)
		if err != nil {
			return nil, fmt.Errorf("cannot use the record %s: %w", path, err)
		}
		return r, nil
	}
	return &record.Record{}, nil
}

func (l Backend) Put(ctx context.Context, workspace string, r *record.Record) error {
	old, err := l.Get(ctx, workspace)
	if err != nil {
		return err
	}
	path, next := l.path(workspace), *r
	if r.StaleOver(old) {
		return fmt.Errorf("cannot write the record %s: %w", path, record.ErrStale)
	}
	next.Serial++
	stored, err := record.Encode(&next)
	if err == nil {
		err = replace(path, stored)
	}
	if err != nil {
		return fmt.Errorf("write the record: %w; the next apply writes it again", err)
	}
	hideFromGit(filepath.Dir(path))
	return nil
}

func (l Backend) Delete(ctx context.Context, workspace string) error {
	if _, err := l.Get(ctx, workspace); err != nil {
		return err
	}
	path := l.path(workspace)
	return errors.Join(os.RemoveAll(path+temporarySuffix), os.RemoveAll(path))
}

// Fits implements record.Backend. A file has no limit.
func (Backend) Fits(*record.Record) error { return nil }

func (Backend) Close() error { return nil }

func (l Backend) Workspaces(context.Context) ([]string, error) {
	var names []string
	for _, dir := range []string{l.Dir, l.Spare} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("list the records: %w", err)
		}
		for _, entry := range entries {
			// The file of another root's record does not survive this round trip.
			name, err := url.QueryUnescape(strings.TrimSuffix(entry.Name(), l.name("")))
			if err == nil && l.name(name) == entry.Name() {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// The lock makes one temporary name enough, so killed runs pile nothing up.
const temporarySuffix = ".new"

func replace(path string, content []byte) error {
	temporary := path + temporarySuffix
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(temporary)); err != nil {
		return err
	}
	return localfs.Replace(path, temporary, 0o644, func(f *os.File) error {
		_, err := f.Write(content)
		return err
	})
}

const (
	// ownDir is the name of a directory that holds nothing but records.
	ownDir     = ".etcdform"
	ignoreFile = ".gitignore"
	ignoreAll  = "*\n"
)

// hideFromGit leaves alone a directory that the user chose, which may hold other
// things. It is a courtesy, and so cannot fail a run.
func hideFromGit(dir string) {
	path := filepath.Join(dir, ignoreFile)
	if _, err := os.Lstat(path); err != nil && filepath.Base(dir) == ownDir {
		_ = os.WriteFile(path, []byte(ignoreAll), 0o644)
	}
}

// removeIfUnused removes a directory that holds at most what hideFromGit wrote.
func removeIfUnused(dir string) {
	if entries, _ := os.ReadDir(dir); len(entries) == 1 && filepath.Base(dir) == ownDir {
		path := filepath.Join(dir, ignoreFile)
		if text, _ := os.ReadFile(path); string(text) == ignoreAll {
			_ = os.Remove(path)
		}
	}
	_ = unix.Rmdir(dir)
}
