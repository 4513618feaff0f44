// Package converge compares files, directories and accounts on a host with their
// desired state, and returns the changes that close the gap.
package converge

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/aymanbagabas/go-udiff"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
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
	// Equivalent, if set, accepts other content in place of Content.
	Equivalent func(current, desired []byte) bool
}

// JSON is the content of a file that holds plain data, which always encodes.
func JSON[T any](data T) []byte {
	text, _ := json.MarshalIndent(data, "", "  ")
	return append(text, '\n')
}

// FromJSON returns the zero value for a damaged file, which the next plan replaces.
func FromJSON[T any](file []byte) T {
	var data, none T
	if json.Unmarshal(file, &data) != nil {
		return none
	}
	return data
}

// Verbatim is a File.Show for content that holds no secret.
func Verbatim(content []byte) string { return string(content) }

// Observed is what a host has at a file's path.
type Observed struct {
	content          []byte
	info             host.Info
	readErr, statErr error
}

// ObserveFile is the first half of File.Plan, for a caller that is still working out the content.
func ObserveFile(ctx context.Context, h host.Host, path string) (o Observed) {
	var read sync.WaitGroup
	read.Go(func() { o.content, o.readErr = h.ReadFile(ctx, path) })
	o.info, o.statErr = h.Stat(ctx, path)
	read.Wait()
	return o
}

// Plan returns no change, or one.
func (f File) Plan(ctx context.Context, h host.Host) ([]change.Change, error) {
	return f.Compare(ctx, h, ObserveFile(ctx, h, f.Path))
}

// Compare is the second half of Plan.
func (f File) Compare(ctx context.Context, h host.Host, current Observed) ([]change.Change, error) {
	old, info, readErr, err := current.content, current.info, current.readErr, current.statErr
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
	case !bytes.Equal(old, f.Content) && (f.Equivalent == nil || !f.Equivalent(old, f.Content)):
		return f.write(h, "update", old), nil
	}
	return planAccess(ctx, h, f.Path, info, f.Mode, f.Owner)
}

func (f File) write(h host.Host, verb string, old []byte) []change.Change {
	changes := configure(h, f.Path, verb+" "+f.Path, f.Owner, func(ctx context.Context, ids *host.Owner) error {
		return h.WriteFile(ctx, f.Path, bytes.NewReader(f.Content), host.Access{Mode: f.Mode, Owner: ids})
	})
	if f.Show != nil {
		before := ""
		if old != nil {
			before = f.Show(old)
		}
		changes[0].Diff = Diff(f.Path, before, f.Show(f.Content))
	}
	return changes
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
		return configure(h, d.Path, "create directory "+d.Path, d.Owner, func(ctx context.Context, ids *host.Owner) error {
			return h.MkdirAll(ctx, d.Path, host.Access{Mode: d.Mode, Owner: ids})
		}), nil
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
	changes := configure(h, path, summary, owner, func(ctx context.Context, ids *host.Owner) error {
		if owner == nil && !owned {
			ids = &host.Owner{UID: facts.UID, GID: 0}
		}
		return h.SetAccess(ctx, path, host.Access{Mode: mode, Owner: ids})
	})
	changes[0].Kind = change.SetAccess
	return changes, nil
}

// configure returns one change, which finds the owner's IDs when it runs: an earlier change may create the user.
func configure(h host.Host, path, summary string, owner *Account, do func(context.Context, *host.Owner) error) []change.Change {
	return []change.Change{{Kind: change.Configure, Subject: path, Summary: summary, Do: func(ctx context.Context) error {
		ids, err := owner.IDs(ctx, h)
		if err != nil {
			return err
		}
		return do(ctx, ids)
	}}}
}

// Remove removes the paths in the order given, and stops at the first failure.
func Remove(ctx context.Context, h host.Host, paths ...string) error {
	for _, path := range paths {
		if err := h.RemoveAll(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

// An Item is something on a host that can be compared with its desired state.
type Item interface {
	Plan(ctx context.Context, h host.Host) ([]change.Change, error)
}

// All observes the items at once, so that a distant host costs one round trip,
// and returns their changes in the order given.
func All(ctx context.Context, h host.Host, items ...Item) ([]change.Change, error) {
	changes, err := parallel.TryMap(items, func(item Item) ([]change.Change, error) { return item.Plan(ctx, h) })
	return slices.Concat(changes...), err
}

// Apply makes the items match at once, as a part of a larger change.
func Apply(ctx context.Context, h host.Host, items ...Item) error {
	changes, err := All(ctx, h, items...)
	if err != nil {
		return err
	}
	return change.Run(ctx, changes)
}

const sealPrefix = "# etcdform checksum: "

// Seal ends a text with a comment that holds its digest. A copy of a sealed
// file shows by itself whether someone had edited it, whichever version of
// etcdform wrote it.
func Seal(text []byte) []byte {
	return fmt.Appendf(bytes.Clone(text), "%s%x\n", sealPrefix, sha256.Sum256(text))
}

// Unseal returns the text before the seal, or all of it where there is none,
// and whether the file is as Seal left it.
func Unseal(file []byte) (text []byte, intact bool) {
	at := bytes.LastIndex(file, []byte(sealPrefix))
	if at < 0 {
		return file, false
	}
	_, rest, _ := bytes.Cut(file[at:], []byte("\n"))
	return append(bytes.Clone(file[:at]), rest...), bytes.Equal(Seal(file[:at]), file)
}
