package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/scratch"
)

// A cache keeps downloads between runs, named by their checksum, in a directory
// for each URL. The URL matters: a checksum that was left behind when `version`
// changed must be found wrong, not answered with the old archive.
//
// Archives appear by rename and are hashed on every use, so processes share a
// cache without locks, and damage costs only a download.
type cache struct{ dir string }

func (c cache) entry(from location, name string) string {
	return filepath.Join(c.dir, "downloads", digestText(from.String())[:32], name)
}

// find returns an intact download. Without a checksum it is the URL's last one.
func (c cache) find(from location, checksum string) (archive, bool) {
	if c.dir == "" || from.url == nil {
		return archive{}, false
	}
	if checksum == "" {
		last, _ := os.ReadFile(c.entry(from, from.id()+".last"))
		checksum = string(last)
	}
	if !isDigest(checksum) {
		return archive{}, false
	}
	found := archive{path: c.entry(from, checksum), checksum: checksum}
	got, err := (&host.Local{}).Digest(context.Background(), found.path)
	return found, err == nil && got == checksum
}

// add keeps what fill writes, under the checksum that it returns.
func (c cache) add(from location, fill func(*os.File) (string, error)) (archive, error) {
	work, err := c.scratch()
	if err != nil {
		return archive{}, fmt.Errorf("cannot cache %s: %w", from, err)
	}
	defer work.Remove()
	f, err := os.Create(filepath.Join(work.Path, "download"))
	if err != nil {
		return archive{}, err
	}
	checksum, err := fill(f)
	if err := errors.Join(err, f.Close()); err != nil {
		return archive{}, err
	}
	added := archive{path: c.entry(from, checksum), checksum: checksum}
	if err := os.MkdirAll(filepath.Dir(added.path), 0o700); err != nil {
		return archive{}, err
	}
	if err := os.Rename(f.Name(), added.path); err != nil {
		return archive{}, err
	}
	return added, os.WriteFile(c.entry(from, from.id()+".last"), []byte(checksum), 0o600)
}

// notePublished remembers that SHA256SUMS vouched for a checksum, which the
// same URL fetched as a `source` does not show. Failing costs only a request.
func (c cache) notePublished(of location, checksum string) {
	name := c.entry(of, checksum+".published")
	if c.dir != "" && of.url != nil && os.MkdirAll(filepath.Dir(name), 0o700) == nil {
		_ = os.WriteFile(name, nil, 0o600)
	}
}

func (c cache) isPublished(of location, checksum string) bool {
	_, err := os.Stat(c.entry(of, checksum+".published"))
	return err == nil
}

// scratch makes a private directory, and sweeps up those of killed runs.
func (c cache) scratch() (dir *scratch.Dir, err error) {
	if c.dir == "" {
		return nil, errors.New("there is no cache directory: set Options.CacheDir")
	}
	parent := filepath.Join(c.dir, "tmp")
	if err = os.MkdirAll(parent, 0o700); err == nil {
		scratch.Sweep(parent)
		dir, err = scratch.New(parent)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set XDG_CACHE_HOME (in a Go program, Options.CacheDir) to a writable directory", err)
	}
	return dir, nil
}
