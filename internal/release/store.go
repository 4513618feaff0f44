package release

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// Builtin is the running etcdform executable, which acts as etcd, etcdctl or
// etcdutl when called by that name.
type Builtin struct {
	Path    string
	Version semver.Version
}

// A Store serves all the hosts of one run, and is safe for concurrent use. It
// downloads, hashes and unpacks each thing once.
type Store struct {
	cache      cache
	builtin    *Builtin
	downloader *downloader

	digests   memo[string]
	checksums memo[string]
	archives  memo[archive]
	unpacked  memo[*contents]
	self      memo[*Bundle]
}

// An archive is a verified file on the operator's machine. It may be a bare binary.
type archive struct{ path, checksum string }

// NewStore returns a store that keeps downloads in cacheDir. builtin may be nil.
func NewStore(cacheDir string, builtin *Builtin) *Store {
	return &Store{cache: cache{dir: cacheDir}, builtin: builtin, downloader: newDownloader()}
}

// BuiltinVersion is nil when there is no built-in etcd.
func (s *Store) BuiltinVersion() *semver.Version {
	if s.builtin == nil {
		return nil
	}
	return new(s.builtin.Version)
}

// HasBuiltin reports whether the built-in etcd is of that version and runs on p.
func (s *Store) HasBuiltin(version semver.Version, p Platform) bool {
	return s.builtin != nil && s.builtin.Version.Equal(version) && p == operatorPlatform()
}

// BuiltinNeedsLibraries reports whether the built-in etcd is linked to shared libraries, as a build with cgo is.
func (s *Store) BuiltinNeedsLibraries() bool {
	program, err := elf.Open(s.builtin.Path)
	if err != nil {
		return false
	}
	defer program.Close()
	libraries, err := program.ImportedLibraries()
	return err == nil && len(libraries) > 0
}

func operatorPlatform() Platform { return Platform{OS: runtime.GOOS, Arch: runtime.GOARCH} }

// Builtin returns the built-in etcd, for callers to whom HasBuiltin said yes.
func (s *Store) Builtin(ctx context.Context) (*Bundle, error) {
	return s.self.do(ctx, "", func() (*Bundle, error) {
		// The file stays open, so that a rebuild during the run cannot swap it.
		f, err := os.Open(s.builtin.Path)
		if err != nil {
			return nil, fmt.Errorf("read the built-in etcd: %w", err)
		}
		digest, size, err := copyAndDigest(io.Discard, f)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("read the built-in etcd: %w", err), f.Close())
		}
		files := []File{{Name: Server, Digest: digest, Size: size, content: f}}
		for _, name := range Programs()[1:] {
			files = append(files, File{Name: name})
		}
		return &Bundle{Version: s.builtin.Version, Origin: Origin{Kind: FromBuiltin}, Files: files}, nil
	})
}

// Identify returns what can be known of a source without the network: all but
// the checksum for a URL. The error of a missing file wraps fs.ErrNotExist, and
// comes with all but the checksum too.
func (s *Store) Identify(ctx context.Context, source string) (Origin, error) {
	from, err := parseLocation("source", source)
	if err != nil {
		return Origin{}, err
	}
	var found archive
	if from.url == nil {
		found, err = s.readLocal(ctx, from.path)
	}
	return from.origin(FromSource, found.checksum), err
}

// Get returns the etcd that r names. Bad input is an error of class change.Refused.
func (s *Store) Get(ctx context.Context, r Request) (*Bundle, error) {
	if r.Checksum != "" && !isDigest(r.Checksum) {
		return nil, change.Refuse("`checksum` must be a SHA-256: 64 hexadecimal digits")
	}
	kind, locate := FromSource, s.locateSource
	if r.Source == "" {
		kind, locate = FromRelease, s.locateRelease
	}
	from, found, err := locate(ctx, r)
	if err != nil {
		return nil, err
	}
	run := kind == FromSource && !r.Recorded && r.Platform == operatorPlatform()
	c, err := s.unpacked.do(ctx, fmt.Sprint(found.checksum, run), func() (*contents, error) {
		change.Report(ctx, change.Progress{Text: "unpacking " + from.base()})
		return s.unpack(ctx, found, run)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	version, err := c.check(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return &Bundle{Version: version, Origin: from.origin(kind, found.checksum), Files: c.files}, nil
}

func (s *Store) locateSource(ctx context.Context, r Request) (location, archive, error) {
	from, err := parseLocation("source", r.Source)
	if err != nil {
		return from, archive{}, err
	}
	found, err := s.fetch(ctx, from, r.Checksum, "`checksum`")
	if errors.Is(err, errNotFound) {
		err = fmt.Errorf("%w; check `source`", err)
	}
	return from, found, err
}

func (s *Store) locateRelease(ctx context.Context, r Request) (location, archive, error) {
	mirror, err := parseLocation("mirror", cmp.Or(r.Mirror, defaultMirror))
	if err != nil {
		return mirror, archive{}, err
	}
	dir := mirror.join("v" + r.Version.String())
	from := dir.join(archiveName(*r.Version, r.Platform))
	checksum, authority := r.Checksum, "`checksum`"
	if checksum == "" {
		authority = sumsName
		checksum, err = s.checksums.do(ctx, from.id(), func() (string, error) { return s.published(ctx, dir, from) })
	}
	var found archive
	if err == nil {
		found, err = s.fetch(ctx, from, checksum, authority)
	}
	if errors.Is(err, errNotFound) {
		err = fmt.Errorf("%w; check that etcd %s was released for %s and that `mirror` has it", err, r.Version, r.Platform)
	}
	return from, found, err
}

// fetch makes a location's content available on disk. checksum may be empty;
// authority says who gave it.
func (s *Store) fetch(ctx context.Context, from location, checksum, authority string) (archive, error) {
	if from.url == nil {
		found, err := s.readLocal(ctx, from.path)
		if err != nil {
			return found, err
		}
		return found, verify(from, found.checksum, checksum, authority)
	}
	return s.archives.do(ctx, from.id()+checksum, func() (archive, error) {
		if found, ok := s.cache.find(from, checksum); ok {
			return found, nil
		}
		return s.cache.add(from, func(f *os.File) (string, error) {
			got, err := s.downloader.save(ctx, from, f)
			if err != nil {
				return "", err
			}
			return got, verify(from, got, checksum, authority)
		})
	})
}

func verify(from location, got, expected, authority string) error {
	if expected == "" || got == expected {
		return nil
	}
	return change.Refuse("wrong checksum: %s has SHA-256 %s, but %s says %s", from, got, authority, expected)
}

// readLocal hashes a file again only when it has been written to.
func (s *Store) readLocal(ctx context.Context, name string) (archive, error) {
	operator := &host.Local{}
	resolved, err := filepath.EvalSymlinks(name)
	var info host.Info
	if err == nil {
		info, err = operator.Stat(ctx, resolved)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return archive{}, change.Refuse("%s: %w on the machine that runs etcdform", name, fs.ErrNotExist)
	case err != nil:
		return archive{}, change.Refuse("read %s: %w", name, err)
	case !info.Mode.IsRegular():
		return archive{}, change.Refuse("%s is not a file; name a tar.gz, a zip or the etcd binary itself", name)
	case info.Size > maxArchive:
		return archive{}, tooLarge(name, maxArchive)
	}
	checksum, err := s.digests.do(ctx, resolved+" "+info.Stamp, func() (string, error) { return operator.Digest(ctx, resolved) })
	if err != nil {
		return archive{}, change.Refuse("read %s: %w", name, err)
	}
	return archive{path: resolved, checksum: checksum}, nil
}

const (
	sumsName = "SHA256SUMS"
	maxSums  = 1 << 20
)

// published returns the checksum that the SHA256SUMS in dir has for an archive.
func (s *Store) published(ctx context.Context, dir, of location) (string, error) {
	if found, ok := s.cache.find(of, ""); ok && s.cache.isPublished(of, found.checksum) {
		return found.checksum, nil
	}
	sums := dir.join(sumsName)
	text, err := s.readSums(ctx, sums)
	checksum := ""
	if err == nil {
		if checksum, err = findChecksum(text, of.base()); err != nil {
			return "", change.Refuse("%s: %w; repair that file, or give the archive's SHA-256 as `checksum`", sums, err)
		}
	} else if !errors.Is(err, errNotFound) && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if checksum != "" {
		s.cache.notePublished(of, checksum)
		return checksum, nil
	}
	// A mistyped version has no checksum either, and needs other advice.
	if err := s.exists(ctx, of); err != nil {
		return "", err
	}
	return "", change.Refuse("cannot verify %s: no %s beside it lists it; give the archive's SHA-256 as `checksum`", of, sumsName)
}

func (s *Store) readSums(ctx context.Context, from location) (text []byte, err error) {
	if from.url == nil {
		found, err := s.readLocal(ctx, from.path)
		if err != nil {
			return nil, err
		}
		return os.ReadFile(found.path)
	}
	err = s.downloader.get(ctx, from, maxSums, func(body io.Reader) error {
		text, err = io.ReadAll(body)
		return err
	})
	return text, err
}

func (s *Store) exists(ctx context.Context, l location) error {
	if l.url == nil {
		_, err := s.readLocal(ctx, l.path)
		return err
	}
	return s.downloader.get(ctx, l, maxArchive, func(io.Reader) error { return nil })
}

// findChecksum reads the format of sha256sum, and returns "" if name is not there.
func findChecksum(text []byte, name string) (string, error) {
	found := ""
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		fields := strings.Fields(line)
		if len(fields) != 2 || path.Base(strings.TrimPrefix(fields[1], "*")) != name {
			continue
		}
		checksum := strings.ToLower(fields[0])
		if !isDigest(checksum) {
			return "", fmt.Errorf("the line for %s has no SHA-256", name)
		}
		if found != "" && found != checksum {
			return "", fmt.Errorf("the lines for %s disagree", name)
		}
		found = checksum
	}
	return found, nil
}
