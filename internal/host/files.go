package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcdform/etcdform/internal/change"
)

// Exists reports whether a path is there, a dangling link included.
func Exists(ctx context.Context, h Host, name string) (bool, error) {
	_, err := h.Stat(ctx, name)
	return err == nil, UnlessAbsent(err)
}

// UnlessAbsent drops the error of a path that is not there.
func UnlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Follow describes what a path finally points to.
func Follow(ctx context.Context, h Host, name string) (Info, error) {
	for range 16 {
		info, err := h.Stat(ctx, name)
		if err != nil || info.Link == "" {
			return info, err
		}
		if path.IsAbs(info.Link) {
			name = info.Link
		} else {
			name = path.Dir(name) + "/" + info.Link
		}
	}
	return Info{}, fmt.Errorf("%s: too many links", name)
}

// RemoveEmpty removes those of the directories that are empty, in order. One
// that stays, such as a mount point, is no failure.
func RemoveEmpty(ctx context.Context, h Host, dirs ...string) error {
	_, err := h.Run(ctx, append([]string{"rmdir"}, dirs...)...)
	if exit := (*ExitError)(nil); errors.As(err, &exit) {
		return nil
	}
	return err
}

const (
	// fetchBlock bounds the output of one command, which is held in memory.
	fetchBlock  = 4 << 20
	fetchPasses = 20
)

// blockSums prints the SHA-256 of each of the first $3 blocks, of $2 bytes, of file $1.
const blockSums = `i=0; while [ $i -lt $3 ]; do dd if="$1" bs=$2 skip=$i count=1 2>/dev/null | sha256sum || exit; i=$((i + 1)); done`

// Fetch copies a large file to a new file on this machine, as it was at one moment. It writes nothing on the host.
// A pass over the file counts only if the file did not change meanwhile. Each pass transfers only the blocks that
// differ, so a later one is short enough to fit between two starts of a member that keeps crashing.
func Fetch(ctx context.Context, h Host, from, to string) error {
	f, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	for range fetchPasses {
		before, err := Follow(ctx, h, from)
		if err != nil {
			return err
		}
		if err := fetchDiffering(ctx, h, from, f, before.Size); err != nil {
			return fmt.Errorf("copy %s: %w", from, err)
		}
		after, err := Follow(ctx, h, from)
		if err != nil {
			return err
		}
		if after.Stamp == before.Stamp {
			return f.Close()
		}
	}
	return fmt.Errorf("%s keeps changing, so it cannot be copied: stop the member that writes it, and try again", from)
}

// FetchLog is Fetch for a file that is only appended to, so that one pass is enough however often it changes. The copy
// has all that the file had at the start, and may end in a part of a later record.
func FetchLog(ctx context.Context, h Host, from, to string) error {
	info, err := Follow(ctx, h, from)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fetchDiffering(ctx, h, from, f, info.Size), f.Close())
}

func fetchDiffering(ctx context.Context, h Host, from string, to *os.File, size int64) error {
	if err := to.Truncate(size); err != nil {
		return err
	}
	progress := change.Progress{Text: fmt.Sprintf("copying %s from %s", from, h.Name()), Total: size}
	change.Report(ctx, progress)
	blocks := int((size + fetchBlock - 1) / fetchBlock)
	// Where the host has no sha256sum, every block counts as different.
	out, err := h.Run(ctx, "sh", "-c", blockSums, "sh", from, strconv.Itoa(fetchBlock), strconv.Itoa(blocks))
	if _, exited := errors.AsType[*ExitError](err); err != nil && !exited {
		return err
	}
	sums := strings.Split(string(out), "\n")
	for i := range blocks {
		offset, sum := int64(i)*fetchBlock, sha256.New()
		if _, err := io.Copy(sum, io.NewSectionReader(to, offset, fetchBlock)); err != nil {
			return err
		}
		if i >= len(sums) || !strings.HasPrefix(sums[i], fmt.Sprintf("%x ", sum.Sum(nil))) {
			block, err := ReadBlocks(ctx, h, from, fetchBlock, int64(i), 1)
			if err != nil {
				return err
			}
			if _, err := to.WriteAt(block, offset); err != nil {
				return err
			}
		}
		progress.Done = min(offset+fetchBlock, size)
		change.Report(ctx, progress)
	}
	return nil
}

// ReadBlocks skips some blocks of the given size, and returns the next count of them, or what is left of the file.
func ReadBlocks(ctx context.Context, h Host, file string, size, skip, count int64) ([]byte, error) {
	return h.Run(ctx, "dd", "if="+file, fmt.Sprint("bs=", size), fmt.Sprint("skip=", skip), fmt.Sprint("count=", count))
}

// ReaderAt is for a few small reads in a large file. Each is one command.
func ReaderAt(ctx context.Context, h Host, file string) io.ReaderAt {
	return readerAt(func(p []byte, offset int64) (int, error) {
		const block = 4096
		skipped := int(offset % block)
		count := (skipped + len(p) + block - 1) / block
		blocks, err := ReadBlocks(ctx, h, file, block, offset/block, int64(count))
		if err != nil {
			return 0, err
		} else if len(blocks) < skipped+len(p) {
			return 0, io.ErrUnexpectedEOF
		}
		return copy(p, blocks[skipped:]), nil
	})
}

type readerAt func(p []byte, offset int64) (int, error)

func (read readerAt) ReadAt(p []byte, offset int64) (int, error) { return read(p, offset) }

// CheckSpace refuses a directory, present or to come, whose disk has less than need bytes free.
func CheckSpace(ctx context.Context, h Host, dir string, need int64) error {
	free, err := FreeSpace(ctx, h, dir)
	if err == nil && free < need {
		return change.Refuse("no space left for %s: its disk has %s free, and %s are needed. Free some space there",
			dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(need)))
	}
	return err
}

// FreeSpace returns the free bytes on the disk of a directory, present or to come. A disk without a size has the most there can be.
func FreeSpace(ctx context.Context, h Host, dir string) (int64, error) {
	existing := dir
	for ; existing != "/"; existing = path.Dir(existing) {
		if there, err := Exists(ctx, h, existing); err != nil {
			return 0, err
		} else if there {
			break
		}
	}
	out, err := h.Run(ctx, "df", "-Pk", existing)
	if err != nil {
		return 0, fmt.Errorf("measure the free space for %s: %w", dir, err)
	}
	// The free blocks stand before the percentage; the names around may hold spaces.
	fields := strings.Fields(string(out))
	for i := 1; i < len(fields); i++ {
		if free, err := strconv.ParseInt(fields[i-1], 10, 64); err == nil && strings.HasSuffix(fields[i], "%") {
			return max(free, 0) << 10, nil
		}
	}
	return math.MaxInt64, nil
}
