package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/spec"
)

// A Span is a proven backup, and all that follows it in the store without a gap.
type Span struct {
	snapshot.Span
	// Backups and Segments are in the order of their revisions.
	Backups  []Backup
	Segments []Segment
}

// Spans returns what can be restored, newest first. segments are as from Log.List.
func Spans(backups []Backup, segments []Segment) (spans []Span) {
	backups = slices.DeleteFunc(slices.Clone(backups), func(b Backup) bool { return b.Fault != nil || b.Suspect() })
	slices.SortFunc(backups, func(a, b Backup) int {
		return cmp.Or(cmp.Compare(a.ClusterID, b.ClusterID), cmp.Compare(a.Revision, b.Revision), a.Time.Compare(b.Time))
	})
	for _, b := range backups {
		if last := len(spans) - 1; last < 0 || spans[last].ClusterID != b.ClusterID || spans[last].To.Revision < b.Revision {
			spans = append(spans, spanFrom(b, segments))
		}
		s := &spans[len(spans)-1]
		s.Backups = append(s.Backups, b)
		if b.Time.After(s.To.Time) {
			s.To.Time = b.Time
		}
	}
	slices.SortStableFunc(spans, func(a, b Span) int {
		if a.ClusterID == b.ClusterID {
			return cmp.Compare(b.To.Revision, a.To.Revision)
		}
		return b.To.Time.Compare(a.To.Time)
	})
	return spans
}

func spanFrom(b Backup, segments []Segment) Span {
	start := snapshot.Moment{Revision: b.Revision, Time: b.Time}
	span := Span{Span: snapshot.Span{ClusterID: b.ClusterID, From: start, To: start}}
	for _, s := range segments {
		// Segments overlap where one watch has taken over from another.
		if s.ClusterID == b.ClusterID && s.First <= span.To.Revision+1 && s.Last > span.To.Revision {
			span.Segments, span.To = append(span.Segments, s), snapshot.Moment{Revision: s.Last, Time: s.Time}
		}
	}
	return span
}

// A Target is where a replay ends: at Revision, or else with the last revision that is not after Time.
type Target struct {
	Revision int64
	Time     time.Time
}

// Includes reports whether a revision is replayed.
func (t Target) Includes(revision int64, at time.Time) bool {
	if t.Revision != 0 {
		return revision <= t.Revision
	}
	return !at.After(t.Time)
}

// snapshotDelay allows for the writes between a backup's time and its snapshot.
const snapshotDelay = 5 * time.Second

// Base returns the last backup that has no write beyond the target, which is not before the span.
func (s Span) Base(t Target) Backup {
	reached := max(t.Revision, s.From.Revision)
	for _, segment := range s.Segments {
		if t.Includes(segment.Last, segment.Time) {
			reached = max(reached, segment.Last)
		}
	}
	base := s.Backups[0]
	for _, b := range s.Backups {
		if b.Revision <= reached || t.Includes(b.Revision, b.Time.Add(snapshotDelay)) {
			base = b
		}
	}
	return base
}

// Between returns the segments that lead from a revision of the span to the target. For a time, the last may have only
// later revisions.
func (s Span) Between(revision int64, t Target) (needed []Segment) {
	for _, segment := range s.Segments {
		if segment.Last <= revision || t.Revision == revision {
			continue
		}
		needed = append(needed, segment)
		if !t.Includes(segment.Last+1, segment.Time) {
			break
		}
	}
	return needed
}

// ExpiredSegments returns the segments that may be deleted when only the backups in kept are left.
// Any moment of the last keep.Hourly hours stays restorable, as far as a backup from before that moment stays.
func ExpiredSegments(segments []Segment, kept []Backup, pushed Manifest, keep spec.Keep) []Segment {
	horizon, oldest := pushed.Time.Add(-time.Duration(min(keep.Hourly, 1e6))*time.Hour), pushed.Revision
	for _, b := range kept {
		if b.ClusterID != pushed.ClusterID || b.Fault != nil || b.Suspect() {
			continue
		}
		// kept is newest first.
		oldest = min(oldest, b.Revision)
		if !b.Time.After(horizon) {
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(segments), func(s Segment) bool { return s.ClusterID != pushed.ClusterID || s.Last > oldest })
}
