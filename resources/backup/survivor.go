package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/providers"
)

// A survivor is a member whose data can be had without a quorum.
type survivor struct {
	label    string
	position snapshot.Position
	// Either the member gives a snapshot at endpoint, or one has been made from its files.
	endpoint etcd.Endpoint
	copied   takenSnapshot
	logError error
}

var errNoData = change.NoQuorum.Errorf(change.Failed, "no member serves, and no member's data can be read")

// takeFromSurvivor saves the data of the member that is furthest ahead. noQuorum is why none serves.
func (s *Save) takeFromSurvivor(ctx context.Context, placements []site.Placement, dir string, noQuorum error) (takenSnapshot, error) {
	var survivors []survivor
	var unread []error
	for i, p := range placements {
		if p.Member != nil && !p.Member.HasData && !p.Runs() {
			continue
		}
		found, err := s.probeOrCopy(ctx, p, filepath.Join(dir, strconv.Itoa(i)))
		if err != nil {
			unread = append(unread, fmt.Errorf("member %s: %w", p.Label(), err))
			continue
		}
		survivors = append(survivors, found)
		if found.logError != nil {
			s.warnings = append(s.warnings, describeLogError(p, found.logError))
		}
	}
	switch {
	case ctx.Err() != nil:
		return takenSnapshot{}, context.Cause(ctx)
	case len(survivors) == 0:
		return takenSnapshot{}, errors.Join(slices.Insert(unread, 0, errNoData)...)
	}
	best := slices.MaxFunc(survivors, func(a, b survivor) int { return a.position.Compare(b.position) })
	s.warnings = append(best.warnings(noQuorum, unread), s.warnings...)
	if best.copied.file != "" {
		return best.copied, nil
	}
	return downloadFrom(ctx, best.endpoint, dir)
}

func describeLogError(p site.Placement, err error) string {
	return fmt.Sprintf("the log of member %s cannot be read to its end (%v), so the snapshot may lack writes that are only there", p.Label(), err)
}

func (s *Save) probeOrCopy(ctx context.Context, p site.Placement, dir string) (survivor, error) {
	if p.Member == nil {
		return survivor{}, p.Unreachable
	}
	if p.Runs() {
		if live, err := etcd.ProbeSurvivor(ctx, p.Client); err == nil {
			applied := live.Status.RaftAppliedIndex
			position := snapshot.Position{Voter: !live.Status.IsLearner, Committed: applied, Last: applied}
			return survivor{label: p.Label(), endpoint: live.Endpoint, position: position}, nil
		}
	}
	if s.Storage == nil {
		return survivor{}, errors.New("it gives no snapshot, and its files cannot be read without Options.Storage")
	}
	return copyFiles(ctx, s.Storage, p, filesOf(p.Member.Current), dir)
}

// dataFiles are a member's database, and the directory of its log.
type dataFiles struct{ database, log string }

func filesOf(s providers.Service) dataFiles { return dataFiles{s.Database(), s.WAL()} }

// copyFiles makes a snapshot in dir, which must be new.
func copyFiles(ctx context.Context, storage snapshot.Storage, p site.Placement, files dataFiles, dir string) (survivor, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return survivor{}, err
	}
	m, database := p.Member, filepath.Join(dir, "db")
	// The database goes first, so that the log reaches at least as far.
	if err := host.Fetch(ctx, m.Machine, files.database, database); err != nil {
		return survivor{}, err
	}
	log, logError := fetchLog(ctx, m.Machine, files.log, dir)
	change.Report(ctx, change.Progress{Text: "verifying the data of " + p.Label()})
	rebuilt, err := storage.Rebuild(database, log)
	if err != nil {
		return survivor{}, fmt.Errorf("%s: %w", files.database, err)
	}
	copied := takenSnapshot{file: database, corrupt: rebuilt.Corrupt}
	if version := m.Version(); version != nil {
		copied.version = version.String()
	}
	return survivor{label: p.Label(), position: rebuilt.Position, copied: copied, logError: cmp.Or(logError, rebuilt.LogError)}, nil
}

// fetchLog copies the last two segments. The database is written ten times a second, so it lacks no earlier entry.
func fetchLog(ctx context.Context, h host.Host, from, to string) (copies []string, err error) {
	names, err := h.ReadDir(ctx, from)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !providers.IsWAL(name) })
	for _, name := range names[max(0, len(names)-2):] {
		if err := host.FetchLog(ctx, h, path.Join(from, name), filepath.Join(to, name)); err != nil {
			return copies, err
		}
		copies = append(copies, filepath.Join(to, name))
	}
	return copies, nil
}

func (s survivor) warnings(noQuorum error, unread []error) []string {
	source := "member " + s.label
	if s.copied.file != "" {
		source = "the files of " + source
	}
	warnings := []string{fmt.Sprintf("no quorum answered (%v). The snapshot is from %s, and may lack the last writes", noQuorum, source)}
	if !s.position.Voter {
		warnings = append(warnings, fmt.Sprintf("no voter's data was found. "+
			"Member %s is a learner or was removed, so its data may be far behind", s.label))
	}
	for _, err := range unread {
		warnings = append(warnings, fmt.Sprintf("a member that could not be read may have later writes: %v", err))
	}
	return warnings
}
