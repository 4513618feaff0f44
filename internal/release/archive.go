package release

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/etcdform/etcdform/internal/change"
)

// An official archive is about 25 MiB, and 70 MiB in a few hundred entries unpacked.
const (
	maxArchive  = 1 << 30
	maxUnpacked = 2 << 30
	maxEntries  = 100_000
)

func tooLarge(what string, limit int64) error {
	return change.Refuse("%s is larger than the limit of %d MiB", what, limit>>20)
}

// An extractor finds etcd's programs in an archive. No name from the archive is
// ever used as a path: keep gets one of Programs.
type extractor struct {
	keep func(program string, content io.Reader) error
	// limit bounds the bytes that are decompressed.
	limit int64

	// dir is the archive's directory that holds the programs.
	dir      string
	found    []string
	entries  int
	unpacked int64
}

// extract tells a tar.gz, a zip and a bare binary apart by their content.
func (e *extractor) extract(ctx context.Context, r *io.SectionReader) error {
	head := make([]byte, 4)
	n, _ := r.ReadAt(head, 0)
	var err error
	switch head = head[:n]; {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		err = e.readTar(ctx, r)
	case bytes.HasPrefix(head, []byte("PK")):
		err = e.readZip(ctx, r)
	default:
		if _, ok := executableFor(r); !ok {
			return change.Refuse("not a tar.gz, a zip or an executable")
		}
		err = e.entry(Server, 0, e.metered(ctx, r))
	}
	var disk *fs.PathError
	switch {
	case err == nil && !slices.Contains(e.found, Server):
		return change.Refuse("the archive has no file named etcd")
	case err == nil, ctx.Err() != nil, errors.As(err, &disk), change.ClassOf(err) == change.Refused:
		return err
	}
	return change.Refuse("the archive is damaged: %w", err)
}

func (e *extractor) metered(ctx context.Context, r io.Reader) io.Reader {
	return &meter{r: r, count: func(n int) error {
		if e.unpacked += int64(n); e.unpacked > e.limit {
			return tooLarge("the archive's content", e.limit)
		}
		return context.Cause(ctx)
	}}
}

func (e *extractor) readTar(ctx context.Context, r io.Reader) error {
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(r, 1<<16))
	if err != nil {
		return err
	}
	stream := e.metered(ctx, unzipped)
	var declared int64
	for entries := tar.NewReader(stream); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// gzip's own checksum comes after tar's end.
			_, err = io.Copy(io.Discard, stream)
			return err
		}
		if err != nil {
			return err
		}
		// Sparse files are larger than the stream that holds them.
		if header.Size > e.limit-declared {
			return tooLarge("the archive's content", e.limit)
		}
		declared += max(header.Size, 0)
		kind := fs.ModeIrregular
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg, tar.TypeGNUSparse:
			kind = 0
		case tar.TypeDir:
			kind = fs.ModeDir
		}
		if err := e.entry(header.Name, kind, entries); err != nil {
			return err
		}
	}
}

func (e *extractor) readZip(ctx context.Context, r *io.SectionReader) error {
	entries, err := zip.NewReader(r, r.Size())
	if err != nil {
		return err
	}
	for _, f := range entries.File {
		content, err := f.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(e.entry(f.Name, f.Mode().Type(), e.metered(ctx, content)), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e *extractor) entry(name string, kind fs.FileMode, content io.Reader) error {
	if e.entries++; e.entries > maxEntries {
		return change.Refuse("the archive has more than %d entries", maxEntries)
	}
	slashed := strings.ReplaceAll(name, `\`, "/")
	if path.IsAbs(slashed) || slices.Contains(strings.Split(slashed, "/"), "..") {
		return change.Refuse("the archive has a path outside itself: %.200q", name)
	}
	dir, program := path.Split(path.Clean(slashed))
	switch {
	case kind.IsDir() || !slices.Contains(Programs(), program):
		return nil
	case !kind.IsRegular():
		return change.Refuse("%.200q in the archive is a link or a device, not a regular file", name)
	case slices.Contains(e.found, program):
		return change.Refuse("the archive has more than one file named %s", program)
	}
	if e.found = append(e.found, program); program == Server {
		e.dir = dir
	}
	return e.keep(program, content)
}
