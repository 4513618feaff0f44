package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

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
