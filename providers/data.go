package providers

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
)

// WAL is the host's directory that holds the member's log.
func (s Service) WAL() string { return cmp.Or(s.WALDir, path.Join(s.DataDir, "member/wal")) }

// Database is the host's file that holds the member's keys.
func (s Service) Database() string { return path.Join(s.DataDir, "member/snap/db") }

// Marker is the file whose presence says that a member has run before.
func Marker(layout host.Layout, s Service) string { return path.Join(layout.Member(s.Name), "served") }

// Mark writes or removes a Marker.
func Mark(ctx context.Context, h host.Host, marker string, hasRun bool) error {
	if !hasRun {
		return h.RemoveAll(ctx, marker)
	}
	// A unit has usually done this itself.
	if there, err := host.Exists(ctx, h, marker); there || err != nil {
		return err
	}
	return h.WriteFile(ctx, marker, strings.NewReader(""), host.Access{Mode: 0o600})
}

// HasData reports whether a service has both a log and a database. A start that
// fails leaves a database behind, so that alone proves nothing.
func HasData(ctx context.Context, h host.Host, s Service) (bool, error) {
	var hasLog, hasDatabase bool
	var group errgroup.Group
	group.Go(func() (err error) { hasDatabase, err = host.Exists(ctx, h, s.Database()); return err })
	group.Go(func() error {
		names, err := h.ReadDir(ctx, s.WAL())
		hasLog = slices.ContainsFunc(names, IsWAL)
		return host.UnlessAbsent(err)
	})
	err := group.Wait()
	return hasLog && hasDatabase, err
}

// IsWAL reports whether a file name is that of a log segment.
func IsWAL(name string) bool { return strings.HasSuffix(name, ".wal") }

// CheckData returns the refusal to start a member that has run before, if its data is
// missing.
func CheckData(ctx context.Context, h host.Host, s Service) (refusal, err error) {
	if found, err := HasData(ctx, h, s); found || err != nil {
		return nil, err
	}
	return change.Refuse("this member has run before, but its data is missing from %s or %s: refusing to start it empty",
		s.WAL(), s.Database()), nil
}
