package release

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"
	"github.com/klauspost/pgzip"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/scratch"
)

// versionTimeout bounds `etcd --version`, wherever it runs.
const versionTimeout = 30 * time.Second

// contents is what an archive turned out to hold.
type contents struct {
	files []File
	// version is nil when the archive does not tell.
	version *semver.Version
	// runErr is why the server did not run on the operator's machine.
	runErr error
}

// unpack leaves the programs in open files that have no name, so that nothing
// can alter them and nothing is left when the run ends. With run, it asks the
// server for its version.
func (s *Store) unpack(ctx context.Context, a archive, run bool) (*contents, error) {
	work, err := s.cache.scratch()
	if err != nil {
		// A local source needs no cache.
		if work, err = scratch.New(os.TempDir()); err != nil {
			return nil, err
		}
	}
	defer work.Remove()

	c := &contents{}
	e := extractor{limit: maxUnpacked, keep: func(program string, content io.Reader) error {
		file, err := spool(filepath.Join(work.Path, program), content)
		c.files = append(c.files, file)
		return err
	}}
	if err := a.read(func(r *io.SectionReader) error { return e.extract(ctx, r) }); err != nil {
		return nil, err
	}
	slices.SortFunc(c.files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })

	server := c.files[0].content
	if p, ok := executableFor(server); run && ok && p.runsOn(operatorPlatform()) {
		if err := c.askVersion(ctx, filepath.Join(work.Path, Server)); err != nil {
			return nil, err
		}
	}
	if c.version == nil {
		c.version = cmp.Or(builtVersion(server), namedVersion(e.dir))
	}
	return c, nil
}

// read verifies the very file that it hands to use.
func (a archive) read(use func(*io.SectionReader) error) error {
	f, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer f.Close()
	checksum, size, err := copyAndDigest(io.Discard, f)
	if err != nil {
		return err
	}
	if checksum != a.checksum {
		return errors.New("the file changed while it was being read; run again")
	}
	return use(io.NewSectionReader(f, 0, size))
}

func spool(name string, content io.Reader) (File, error) {
	w, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return File{}, err
	}
	digest, size, err := copyAndDigest(w, content)
	if err := errors.Join(err, w.Close()); err != nil {
		return File{}, err
	}
	// Opened anew, since a program that is open for writing cannot be run.
	r, err := os.Open(name)
	return File{Name: filepath.Base(name), Digest: digest, Size: size, content: r}, err
}

// askVersion tolerates a program that does not run here: the host may have a
// library that this machine lacks, or the cache may be mounted noexec.
func (c *contents) askVersion(ctx context.Context, program string) error {
	out, err := RunVersion(ctx, &host.Local{}, runtime.GOARCH, program)
	if err != nil {
		c.runErr = errors.New(strings.ReplaceAll(err.Error(), program, Server))
		return context.Cause(ctx)
	}
	version, err := ParseVersion(out)
	if err != nil {
		return change.Refuse("%w", err)
	}
	c.version = &version
	return nil
}

// check returns the version of contents that suit the request.
func (c *contents) check(r Request) (semver.Version, error) {
	for _, f := range c.files {
		p, ok := executableFor(f.content)
		if !ok {
			return semver.Version{}, change.Refuse("%s is not an executable", f.Name)
		}
		if !p.runsOn(r.Platform) {
			return semver.Version{}, change.Refuse("%s is built for %s, but the host is %s",
				f.Name, strings.TrimSuffix(p.String(), "/"), r.Platform)
		}
	}
	switch {
	case r.Version != nil && (c.version == nil || r.Recorded):
		return *r.Version, nil
	case r.Version != nil && !r.Version.Equal(*c.version):
		return semver.Version{}, change.Refuse("this is etcd %s, but `version` is %s", c.version, r.Version)
	case c.version != nil:
		return *c.version, nil
	}
	reason := ""
	if c.runErr != nil {
		reason = fmt.Sprintf(" (%v)", c.runErr)
	}
	return semver.Version{}, change.Refuse("cannot tell which version of etcd this is%s; give `version`", reason)
}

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
	switch {
	case err == nil && !slices.Contains(e.found, Server):
		return change.Refuse("the archive has no file named etcd")
	case err == nil, ctx.Err() != nil, errors.As(err, new(*fs.PathError)), change.ClassOf(err) == change.Refused:
		return err
	}
	return change.Refuse("the archive is damaged: %w", err)
}

func (e *extractor) metered(ctx context.Context, r io.Reader) io.Reader {
	return change.Meter{From: r, Count: func(n int) error {
		if e.unpacked += int64(n); e.unpacked > e.limit {
			return tooLarge("the archive's content", e.limit)
		}
		return context.Cause(ctx)
	}}
}

func (e *extractor) readTar(ctx context.Context, r io.Reader) error {
	// This reader decompresses ahead, while the programs are hashed and written.
	unzipped, err := pgzip.NewReader(bufio.NewReaderSize(r, 1<<16))
	if err != nil {
		return err
	}
	defer unzipped.Close()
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
	e.found = append(e.found, program)
	if program == Server {
		e.dir = dir
	}
	return e.keep(program, content)
}
