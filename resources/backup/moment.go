package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// A span is what one store can restore without a gap.
type span struct {
	store.Span
	in *Store
	// lost is the last revision that the log has beyond a gap, with no backup to start from, or zero.
	lost int64
}

func (s *Store) spans(backups []store.Backup, segments []store.Segment) (spans []span) {
	for _, found := range store.Spans(backups, segments) {
		found.Block = s.Address
		next := span{Span: found, in: s}
		if !slices.ContainsFunc(spans, func(newer span) bool { return newer.ClusterID == found.ClusterID }) {
			for _, segment := range segments {
				if segment.ClusterID == found.ClusterID && segment.Last > found.To.Revision {
					next.lost = max(next.lost, segment.Last)
				}
			}
		}
		spans = append(spans, next)
	}
	return spans
}

// Spans returns the spans that have more than one revision, newest first.
func (l Listing) Spans() (all []snapshot.Span) {
	for _, s := range l.spans {
		if s.To.Revision > s.From.Revision {
			all = append(all, s.Span.Span)
		}
	}
	return all
}

// A choice is a snapshot, and the changes that are to be replayed on it.
type choice struct {
	copies   []item
	warnings []string
	// in is the store whose log has the segments. A snapshot alone has no segments.
	in       *Store
	segments []store.Segment
	target   store.Target
}

func (l Listing) replaying(s span, base store.Backup, target store.Target) choice {
	return choice{copies: l.copiesOf(base.ID), in: s.in, segments: s.Between(base.Revision, target), target: target}
}

// withChanges goes on from the newest backup to the end of its log, unless a timer's snapshot is newer than that.
func (l Listing) withChanges(newest choice, backupID string) choice {
	var longest span
	for _, s := range l.spans {
		if slices.ContainsFunc(s.Backups, func(b store.Backup) bool { return b.ID == backupID }) && s.To.Revision > longest.To.Revision {
			longest = s
		}
	}
	if longest.in == nil {
		return newest
	}
	chosen, end := newest, store.Target{Revision: longest.To.Revision}
	if base := longest.Base(end); base.Revision < end.Revision && (newest.copies[0].ID == backupID || longest.To.Time.After(newest.copies[0].Time)) {
		chosen = l.replaying(longest, base, end)
	}
	chosen.warnings = newest.warnings
	if longest.lost > 0 {
		chosen.warnings = append(chosen.warnings, fmt.Sprintf("the change log in %s has a gap after revision %d, "+
			"so its later revisions, up to %d, cannot be restored",
			longest.Block, longest.To.Revision, longest.lost))
	}
	return chosen
}

// toMoment chooses the backup and the changes that lead to a target. id is empty, or names the backup.
func (c *Catalog) toMoment(ctx context.Context, target store.Target, id string) (choice, error) {
	// A future time is most likely a local time that was written as UTC. It would replay the whole log, with the operator's mistake.
	if time.Until(target.Time) > time.Minute {
		return choice{}, change.Refuse("%s is in the future, as it is now %s. Check the time's zone",
			snapshot.FormatTime(target.Time), snapshot.FormatTime(time.Now().Truncate(time.Second)))
	}
	l := c.list(ctx, noHosts)
	unlisted := errors.Join(l.StoreErrors...)
	spans := slices.DeleteFunc(slices.Clone(l.spans), func(s span) bool {
		return id != "" && !slices.ContainsFunc(s.Backups, func(b store.Backup) bool { return b.ID == id && target.Includes(b.Revision, b.Time) })
	})
	spans = slices.DeleteFunc(spans, func(s span) bool { return !target.Includes(s.From.Revision, s.From.Time) || !l.reaches(s, target) })
	if len(spans) == 0 {
		return choice{}, errors.Join(unlisted, c.outsideSpans(l, target))
	}
	chosen := spans[0]
	if slices.ContainsFunc(spans, func(s span) bool { return s.ClusterID != chosen.ClusterID }) {
		own := c.Cluster.Identify(ctx).ID
		chosen = spans[max(0, slices.IndexFunc(spans, func(s span) bool { return s.ClusterID == own }))]
	}
	base := chosen.Base(target)
	if id != "" {
		base = chosen.Backups[slices.IndexFunc(chosen.Backups, func(b store.Backup) bool { return b.ID == id })]
	}
	result := l.replaying(chosen, base, target)
	if target.Revision == 0 && target.Time.After(chosen.To.Time) {
		if unlisted != nil {
			return choice{}, unlisted
		}
		result.warnings = append(result.warnings, fmt.Sprintf("the store has nothing after revision %d, of %s. Any write between then and %s is missing",
			chosen.To.Revision, snapshot.FormatTime(chosen.To.Time), snapshot.FormatTime(target.Time)))
	}
	return result, nil
}

// reaches reports whether a span goes on to the target. The log has no entry while nothing is written, so a cluster's
// last span reaches any later time, until another cluster's begins.
func (l Listing) reaches(s span, target store.Target) bool {
	if target.Revision != 0 {
		return target.Revision <= s.To.Revision
	}
	return !target.Time.After(s.To.Time) || (s.lost == 0 && !slices.ContainsFunc(l.spans, func(later span) bool {
		if later.ClusterID == s.ClusterID {
			return later.To.Revision > s.To.Revision
		}
		return later.From.Time.After(s.To.Time) && !later.From.Time.After(target.Time)
	}))
}

func (c *Catalog) outsideSpans(l Listing, target store.Target) error {
	moment := fmt.Sprint("revision ", target.Revision)
	if target.Revision == 0 {
		moment = snapshot.FormatTime(target.Time)
	}
	if len(l.Spans()) == 0 {
		return change.Refuse("cluster %s cannot be restored to %s, since its stores have no change log. That is written by `"+hint.Watch+"` for a store with "+
			"continuous = true. Pick a snapshot from `"+hint.List+"`, and name only its ID", c.Name, moment)
	}
	var list strings.Builder
	for _, s := range l.Spans() {
		list.WriteString("\n  - " + s.Describe())
	}
	return change.Refuse("cluster %s cannot be restored to %s, which no backup and change log lead to. Choose a moment in one of these spans:%s",
		c.Name, moment, &list)
}
