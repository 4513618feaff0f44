// Package store keeps backups in a bucket: their names, their manifests, their compression and encryption, and which
// of them stay. docs/reference/backups.md describes the format.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/bucket"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Store has the backups of all clusters of one name.
type Store struct {
	Bucket bucket.Bucket
	// URL names the folder with the objects.
	URL string
}

// Open returns the folder of one cluster. Close the result.
func Open(ctx context.Context, s *spec.Store, cluster string) (Store, error) {
	if s.S3 == nil {
		return inDirectory(filepath.Join(s.URL, cluster)), nil
	}
	folder, err := bucket.OpenS3(ctx, s.S3, cluster)
	if err != nil {
		return Store{}, err
	}
	return Store{Bucket: folder, URL: s.URL + "/" + cluster}, nil
}

// Close ends the connections. The zero Store has none.
func (s Store) Close() {
	if s.Bucket != nil {
		s.Bucket.Close()
	}
}

func inDirectory(dir string) Store {
	return Store{Bucket: bucket.Directory(dir), URL: dir}
}

// A Backup is what a store has under one ID.
type Backup struct {
	// Manifest has only ID, Time and Data.Size if it is missing or cannot be used.
	Manifest
	// Fault is why the backup does not count as proven, or nil.
	Fault error
	// Object is the name of the snapshot's object, or empty if that is missing.
	Object string
	// objects are the backup's objects, by suffix.
	objects map[string]bucket.Object
}

// Encrypted goes by the object's name, which is there without a manifest too.
func (b Backup) Encrypted() bool { return b.Object == b.ID+encryptedSuffix }

// Broken reports whether a backup that was whole is no longer so. A backup without a manifest may still be uploading.
func (b Backup) Broken() bool {
	return b.Fault != nil && !errors.Is(b.Fault, errNoManifest) && !errors.Is(b.Fault, ErrNewer)
}

// List returns the backups, newest first. It ignores objects whose names are not those of a backup. It fails if a
// manifest cannot be read, since whoever prunes or chooses the newest must know them all.
func (s Store) List(ctx context.Context) ([]Backup, error) {
	objects, err := s.Bucket.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", s.URL, err)
	}
	byID := map[string]map[string]bucket.Object{}
	for _, o := range objects {
		if name := objectName.FindStringSubmatch(o.Name); name != nil {
			if byID[name[1]] == nil {
				byID[name[1]] = map[string]bucket.Object{}
			}
			byID[name[1]][name[2]] = o
		}
	}
	backups := make([]Backup, len(byID))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, id := range slices.Collect(maps.Keys(byID)) {
		group.Go(func() (err error) {
			backups[i], err = s.describe(ctx, id, byID[id])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	return backups, nil
}

var errNoManifest = errors.New("it has no manifest")

func (s Store) describe(ctx context.Context, id string, objects map[string]bucket.Object) (Backup, error) {
	data := cmp.Or(objects[encryptedSuffix], objects[plainSuffix])
	b := Backup{Fault: errNoManifest, Object: data.Name, objects: objects}
	if _, listed := objects[manifestSuffix]; listed {
		body, err := s.Bucket.Get(ctx, id+manifestSuffix)
		if err == nil {
			defer body.Close()
			b.Manifest, b.Fault, err = readManifest(body, id)
		}
		// Another run may have pruned it since the listing.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return b, fmt.Errorf("read %s/%s: %w", s.URL, id+manifestSuffix, err)
		}
	}
	switch {
	case b.Format == 0:
		b.ID, b.Data.Size = id, data.Size
		b.Time, _ = time.Parse(idStamp, id[:len(idStamp)]) // an impossible date sorts last
	case data.Name == "":
		b.Fault = errors.New("its snapshot is missing")
	case data.Size != b.Data.Size:
		b.Fault = fmt.Errorf("its snapshot has %d bytes, and its manifest says %d", data.Size, b.Data.Size)
	case objects[casSuffix].Size != b.CAs.Size:
		b.Fault = errors.New("its CAs are missing or truncated")
	}
	return b, nil
}

// InFile returns the backup that a file on this machine is the snapshot of, with whatever else of it is in the same
// directory. ok is false if the file is not named like a backup's.
func InFile(ctx context.Context, file string) (s Store, b Backup, ok bool, err error) {
	name := objectName.FindStringSubmatch(filepath.Base(file))
	if name == nil {
		return s, b, false, nil
	}
	s = inDirectory(filepath.Dir(file))
	all, err := s.List(ctx)
	at := slices.IndexFunc(all, func(b Backup) bool { return b.ID == name[1] })
	if at < 0 {
		return s, b, false, err
	}
	return s, all[at], true, nil
}
