package cluster

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/converge"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/scratch"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// A restoredDir is a directory that a restore replaces. The new content is staged beside it, so that a rename puts it in place.
type restoredDir struct{ path, staged string }

// restoredDirs has the data first, and then the log if that has a directory of its own.
func (n *instance) restoredDirs() (dirs []restoredDir) {
	for _, dir := range []string{path.Join(n.desired.rendered.DataDir, "member"), n.desired.rendered.WALDir} {
		if dir != "" {
			dirs = append(dirs, restoredDir{dir, dir + member.StagedSuffix})
		}
	}
	return dirs
}

// stage uploads a restored data directory, while the old member may still serve.
func (n *instance) stage(ctx context.Context, s snapshot.File, m snapshot.Target) error {
	info, err := os.Stat(s.Path)
	if err != nil {
		return err
	}
	dirs := n.restoredDirs()
	for _, dir := range dirs {
		if err := n.site.RemoveAll(ctx, dir.staged); err != nil {
			return err
		}
	}
	if err := host.CheckSpace(ctx, n.site, n.desired.rendered.DataDir, info.Size()+logSpace); err != nil {
		return err
	}
	local, err := scratch.New(os.TempDir())
	if err != nil {
		return err
	}
	defer local.Remove()
	change.Report(ctx, change.Progress{Text: "unpacking the snapshot"})
	if err := s.Unpack(local.Path, m); err != nil {
		return fmt.Errorf("unpack the snapshot in %s: %w", local.Path, err)
	}
	if there, err := host.Exists(ctx, n.site, n.desired.rendered.DataDir); err != nil {
		return err
	} else if !there {
		if err := converge.Apply(ctx, n.site, converge.Directory{Path: n.desired.rendered.DataDir, Mode: 0o700}); err != nil {
			return err
		}
	}
	top := filepath.Join(local.Path, "member")
	return filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative := strings.TrimPrefix(file, top)
		target := dirs[0].staged + relative
		if inLog, ok := strings.CutPrefix(relative, "/wal"); ok && len(dirs) > 1 {
			target = dirs[1].staged + inLog
		}
		if entry.IsDir() {
			return n.site.MkdirAll(ctx, target, host.Access{Mode: 0o700})
		}
		return n.upload(ctx, file, target)
	})
}

func (n *instance) upload(ctx context.Context, file, target string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	switch filepath.Ext(file) {
	case ".tmp":
		return nil
	case ".wal":
		// A new log is a few records in 64 MB of preallocated zeros. The last record
		// may itself end in some.
		const margin, records = 4096, 1 << 20
		log, err := io.ReadAll(io.LimitReader(f, records))
		if err != nil {
			return err
		}
		size = min(size, int64(len(bytes.TrimRight(log, "\x00"))/margin+2)*margin)
	}
	count := change.Transfer(ctx, change.Progress{Text: "uploading " + filepath.Base(file), Total: size})
	return n.site.WriteFile(ctx, target, change.Meter{From: io.NewSectionReader(f, 0, size), Count: count}, host.Access{Mode: 0o600})
}

func (n *instance) takeStaged(ctx context.Context, id identity) error {
	if err := n.member.RenameData(ctx); err != nil {
		return err
	}
	if err := n.writeIdentity(ctx, id); err != nil {
		return err
	}
	for _, dir := range n.restoredDirs() {
		if err := n.site.Rename(ctx, dir.staged, dir.path); err != nil {
			return err
		}
	}
	return nil
}
