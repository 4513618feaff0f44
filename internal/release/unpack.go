package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// VersionTimeout bounds `etcd --version`, wherever it runs.
const VersionTimeout = 30 * time.Second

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
	scratch, err := s.cache.scratch()
	if err != nil {
		// A local source needs no cache.
		if scratch, err = os.MkdirTemp("", "etcdform-"); err != nil {
			return nil, err
		}
	}
	defer os.RemoveAll(scratch)

	c := &contents{}
	e := extractor{limit: maxUnpacked, keep: func(program string, content io.Reader) error {
		file, err := spool(filepath.Join(scratch, program), content)
		c.files = append(c.files, file)
		return err
	}}
	if err := a.read(func(r *io.SectionReader) error { return e.extract(ctx, r) }); err != nil {
		return nil, err
	}
	slices.SortFunc(c.files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })

	server := c.files[0].content
	if p, ok := executableFor(server); run && ok && p.runsOn(operatorPlatform()) {
		if err := c.askVersion(ctx, filepath.Join(scratch, Server)); err != nil {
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
	bounded, cancel := context.WithTimeout(ctx, VersionTimeout)
	defer cancel()
	out, err := (&host.Local{}).Run(bounded, program, "--version")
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
