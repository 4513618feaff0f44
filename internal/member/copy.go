package member

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/providers"
)

// Directories are where a member's data is. The tags are the format of member.json.
type Directories struct {
	Data string `json:"data_dir"`
	// WAL is empty when the log is in Data.
	WAL string `json:"wal_dir,omitempty"`
}

func directoriesOf(s providers.Service) Directories { return Directories{s.DataDir, s.WALDir} }

func (d Directories) service() providers.Service {
	return providers.Service{DataDir: d.Data, WALDir: d.WAL}
}

func (d Directories) member() string { return path.Join(d.Data, "member") }
func (d Directories) log() string    { return d.service().WAL() }

// A dataCopy copies a member's data from some directories to others. Each tree is written under another name, and
// is renamed only when it is complete.
type dataCopy struct{ from, to Directories }

// A tree is a directory that a copy creates. sources are by the path inside it.
type tree struct {
	path    string
	sources map[string]string
}

func (t tree) staged() string { return t.path + StagedSuffix }

func (c dataCopy) trees() (trees []tree) {
	logMoves := c.from.log() != c.to.log()
	if c.from.Data != c.to.Data {
		t := tree{c.to.member(), map[string]string{"snap": path.Join(c.from.member(), "snap")}}
		if logMoves && c.to.WAL == "" {
			t.sources["wal"], logMoves = c.from.log(), false
		}
		trees = append(trees, t)
	}
	if logMoves {
		trees = append(trees, tree{c.to.log(), map[string]string{"": c.from.log()}})
	}
	return trees
}

// etcdFiles lists what etcd reads in one of its directories, and the size of that. The rest is preallocated, or left over.
func etcdFiles(ctx context.Context, h host.Host, dir string) (names []string, size int64, err error) {
	names, err = h.ReadDir(ctx, dir)
	names = slices.DeleteFunc(names, func(name string) bool {
		return name != "db" && !slices.Contains([]string{".wal", ".snap", ".db"}, path.Ext(name))
	})
	for _, name := range names {
		// A running member purges old files.
		info, statErr := host.Follow(ctx, h, path.Join(dir, name))
		size, err = size+info.Size, errors.Join(err, host.UnlessAbsent(statErr))
	}
	return names, size, err
}

// check refuses a copy that would meet other data, or would leave etcd no room.
func (c dataCopy) check(ctx context.Context, h host.Host, resumed bool) error {
	var total int64
	for _, t := range c.trees() {
		for _, source := range t.sources {
			if host.Within(t.path, source) || (c.from.Data != c.to.Data && host.Within(t.path, c.from.member())) {
				return change.Refuse("%s is inside the data that would be moved there: choose a directory outside %s", t.path, c.from.member())
			}
			_, size, err := etcdFiles(ctx, h, source)
			if err != nil {
				return err
			}
			total += size
		}
		names, err := h.ReadDir(ctx, t.path)
		if host.UnlessAbsent(err) != nil {
			return err
		} else if len(names) > 0 && !resumed {
			return change.Refuse("%s exists already, and a move replaces nothing: rename it, or choose another directory", t.path)
		}
	}
	// The two trees may share a disk.
	for _, t := range c.trees() {
		if err := host.CheckSpace(ctx, h, t.path, total+spareSpace); err != nil {
			return err
		}
	}
	return nil
}

// spareSpace is for the log segment that etcd preallocates, and the next one.
const spareSpace = 128 << 20

// stage copies the data of a stopped member.
func (c dataCopy) stage(ctx context.Context, h host.Host) error {
	for _, t := range c.trees() {
		if err := h.MkdirAll(ctx, t.staged(), host.Access{Mode: 0o700}); err != nil {
			return err
		}
		for inside, source := range t.sources {
			if err := copyDirectory(ctx, h, source, path.Join(t.staged(), inside)); err != nil {
				return fmt.Errorf("copy %s: %w", source, err)
			}
		}
	}
	return nil
}

func copyDirectory(ctx context.Context, h host.Host, from, to string) error {
	names, size, err := etcdFiles(ctx, h, from)
	if err == nil {
		err = h.MkdirAll(ctx, to, host.Access{Mode: 0o700})
	}
	for _, name := range names {
		if err == nil {
			change.Report(ctx, change.Progress{Text: "copying " + from, Total: size})
			err = copyFile(ctx, h, path.Join(from, name), path.Join(to, name))
		}
	}
	return err
}

// copyFile flushes the one file, which some builds of sync cannot. The rename flushes its directory.
func copyFile(ctx context.Context, h host.Host, from, to string) error {
	partial := to + ".partial"
	if _, err := h.Run(ctx, "sh", "-c", `umask 077 && exec dd if="$1" of="$2" bs=1048576 conv=fsync`, "sh", from, partial); err != nil {
		return err
	}
	original, err := h.Digest(ctx, from)
	if err != nil {
		return err
	}
	if copied, err := h.Digest(ctx, partial); err != nil {
		return err
	} else if copied != original {
		return fmt.Errorf("the SHA-256 of the copy of %s differs from the original's", path.Base(from))
	}
	return h.Rename(ctx, partial, to)
}

// commit makes the copy the member's data. The old data goes last, so there is always one whole copy under its own name.
// Once the old data is renamed, the guard keeps the old definition from starting.
func (c dataCopy) commit(ctx context.Context, h host.Host) error {
	for _, t := range c.trees() {
		if err := h.Rename(ctx, t.staged(), t.path); err != nil {
			return err
		}
	}
	suffix := renamedSuffix()
	if c.from.Data != c.to.Data {
		if err := h.Rename(ctx, c.from.member(), c.from.member()+suffix); err != nil || c.from.WAL == "" {
			return err
		}
	}
	if c.from.log() == c.to.log() {
		return nil
	}
	if !isMountPoint(ctx, h, c.from.log()) {
		return h.Rename(ctx, c.from.log(), c.from.log()+suffix)
	}
	// A mount point cannot be renamed. The oldest file goes first, so that what is left never lacks its end.
	names, _, err := etcdFiles(ctx, h, c.from.log())
	for _, name := range names {
		if file := path.Join(c.from.log(), name); err == nil {
			err = h.Rename(ctx, file, file+suffix)
		}
	}
	return err
}

// abandon clears the way after a copy that was not committed. A tree that has its own name already is only renamed.
func (c dataCopy) abandon(ctx context.Context, h host.Host) error {
	for _, t := range c.trees() {
		if err := h.RemoveAll(ctx, t.staged()); err != nil {
			return err
		}
		if names, err := h.ReadDir(ctx, t.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if len(names) == 0 {
			continue
		}
		if err := h.Rename(ctx, t.path, t.path+renamedSuffix()); err != nil {
			return err
		}
	}
	return nil
}
