// Package converge compares files, directories and accounts on a host with their
// desired state, and returns the changes that close the gap.
package converge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/aymanbagabas/go-udiff"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// File is a regular file with exact content.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode
	// Owner is nil for the acting user.
	Owner *Account
	// Show turns old or new content into the text that the diff compares. It is
	// nil for a file whose content is never shown.
	Show func(content []byte) string
}

// Verbatim is a File.Show for content that holds no secret.
func Verbatim(content []byte) string { return string(content) }

// Plan returns no change, or one.
func (f File) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	var old []byte
	read := make(chan error, 1)
	go func() {
		var err error
		old, err = h.ReadFile(ctx, f.Path)
		read <- err
	}()
	info, err := h.Stat(ctx, f.Path)
	readErr := <-read
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f.write(h, "create", nil), nil
	case err != nil:
		return nil, err
	case info.Mode.IsDir():
		return nil, change.Refuse("%s is a directory, where a file belongs: move it away", f.Path)
	case !info.Mode.IsRegular():
		return f.write(h, "replace", nil), nil
	case readErr != nil:
		return nil, readErr
	case !bytes.Equal(old, f.Content):
		return f.write(h, "update", old), nil
	}
	return planAccess(ctx, h, f.Path, info, f.Mode, f.Owner)
}

func (f File) write(h host.Host, verb string, old []byte) []change.Change {
	c := change.Change{
		Kind: change.Configure, Subject: f.Path,
		Summary: verb + " " + f.Path,
		Do: func(ctx context.Context) error {
			access, err := accessFor(ctx, h, f.Mode, f.Owner)
			if err != nil {
				return err
			}
			return h.WriteFile(ctx, f.Path, bytes.NewReader(f.Content), access)
		},
	}
	if f.Show != nil {
		before := ""
		if old != nil {
			before = f.Show(old)
		}
		c.Diff = Diff(f.Path, before, f.Show(f.Content))
	}
	return []change.Change{c}
}

// Diff is a unified diff, empty when the texts are equal.
func Diff(name, before, after string) string { return udiff.Unified(name, name, before, after) }

// Directory is a directory with an exact mode and owner. A link to one will do.
type Directory struct {
	Path string
	Mode fs.FileMode
	// Owner is nil for the acting user.
	Owner *Account
}

// Plan returns no change, or one.
func (d Directory) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	info, err := host.Follow(ctx, h, d.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return []change.Change{{
			Kind: change.Configure, Subject: d.Path,
			Summary: "create directory " + d.Path,
			Do: func(ctx context.Context) error {
				access, err := accessFor(ctx, h, d.Mode, d.Owner)
				if err != nil {
					return err
				}
				return h.MkdirAll(ctx, d.Path, access)
			},
		}}, nil
	case err != nil:
		return nil, err
	case !info.Mode.IsDir():
		return nil, change.Refuse("%s is not a directory: move it away, or choose another path", d.Path)
	}
	return planAccess(ctx, h, d.Path, info, d.Mode, d.Owner)
}

// Private is a file whose content another program manages, and that only its
// owner may read.
type Private struct {
	Path  string
	Owner *Account
}

// Plan returns no change for a file that is absent.
func (p Private) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	info, err := h.Stat(ctx, p.Path)
	if err != nil {
		return nil, host.UnlessAbsent(err)
	}
	return planAccess(ctx, h, p.Path, info, 0o600, p.Owner)
}

// Absent returns the change that removes a path, if it is there.
func Absent(ctx context.Context, h host.Host, path string) ([]change.Change, error) {
	if there, err := host.Exists(ctx, h, path); !there {
		return nil, err
	}
	return []change.Change{{
		Kind: change.RemoveFile, Subject: path,
		Summary: "remove " + path,
		Do:      func(ctx context.Context) error { return h.RemoveAll(ctx, path) },
	}}, nil
}

func planAccess(ctx context.Context, h host.Host, path string, info host.Info, mode fs.FileMode, owner *Account) ([]change.Change, error) {
	facts, err := h.Facts(ctx)
	if err != nil {
		return nil, err
	}
	name, owned := facts.User, info.UID == facts.UID
	if owner != nil {
		name, owned = owner.Name, owner.Owns(info)
	}
	summary := fmt.Sprintf("change mode of %s from %04o to %04o", path, info.Mode.Perm(), mode)
	if !owned {
		summary = fmt.Sprintf("give %s to %s, with mode %04o", path, name, mode)
	} else if info.Mode.Perm() == mode {
		return nil, nil
	}
	return []change.Change{{
		Kind: change.Configure, Subject: path,
		Summary: summary,
		Do: func(ctx context.Context) error {
			access, err := accessFor(ctx, h, mode, owner)
			if err != nil {
				return err
			}
			if owner == nil && !owned {
				access.Owner = &host.Owner{UID: facts.UID, GID: 0}
			}
			return h.SetAccess(ctx, path, access)
		},
	}}, nil
}

func accessFor(ctx context.Context, h host.Host, mode fs.FileMode, owner *Account) (host.Access, error) {
	ids, err := owner.IDs(ctx, h)
	return host.Access{Mode: mode, Owner: ids}, err
}
