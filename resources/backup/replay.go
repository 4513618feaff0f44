package backup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/internal/store"
)

// A replay reads the revisions between a snapshot and a target.
type replay struct {
	choice
	log store.Log
	ids store.Identities
	// reached is the last revision that was read, and next is the first revision after the target, if any.
	reached snapshot.Moment
	next    snapshot.Revision
}

// replay brings a snapshot on this machine to the chosen moment.
func (f *Fetch) replay(ctx context.Context, s *snapshot.Source, c choice, ids store.Identities) error {
	log, err := c.in.openLog(ctx)
	if err != nil {
		return err
	}
	r := &replay{choice: c, log: log, ids: ids, reached: snapshot.Moment{Revision: s.Revision, Time: s.Time}}
	guessed, err := f.Tools.Storage.Replay(s.Path, r.revisions(ctx))
	switch {
	case errors.Is(err, store.ErrDamaged):
		return change.DamagedBackup.Errorf(change.Failed, "%w\nThe change log is sound up to revision %d. To stop there, give "+hint.Revision+" %[2]d",
			err, r.reached.Revision)
	case errors.Is(err, store.ErrNoIdentity):
		return fmt.Errorf("%w\nThe store's recipients changed after revision %d. Give "+hint.Identity+" once for the old key and once for the new",
			err, r.reached.Revision)
	case err != nil:
		return err
	}
	replayed, err := f.Tools.Storage.Inspect(s.Path)
	if err != nil {
		return err
	} else if replayed.Revision != r.reached.Revision {
		return fmt.Errorf("the change log leads to revision %d, but the replay ended at %d", r.reached.Revision, replayed.Revision)
	}
	s.Replayed, s.SnapshotTime, s.Hash = replayed.Revision-s.Revision, s.Time, nil
	s.Revision, s.Compacted, s.Keys, s.Size, s.Unpack = replayed.Revision, replayed.Compacted, replayed.Keys, replayed.Size, replayed.Unpack
	s.Time = r.reached.Time
	if guessed > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the TTL of %d leases is not in the change log, since they had ended when it was written. "+
			"Their keys expire %s after the restore, unless they are renewed", guessed, snapshot.GuessedTTL))
	}
	if r.next.Late && c.target.Revision == 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the change log was catching up, so revision %d and some after it may be from before %s. They are left out",
			r.next.Number, snapshot.FormatTime(c.target.Time)))
	}
	return nil
}

// segmentsAtOnce hides the store's round trips, since an hour has hundreds of segments.
const segmentsAtOnce = 8

func (r *replay) revisions(ctx context.Context) iter.Seq2[snapshot.Revision, error] {
	type download struct {
		revisions []snapshot.Revision
		err       error
	}
	quiet := change.WithProgress(ctx, func(change.Progress) {})
	return func(yield func(snapshot.Revision, error) bool) {
		for some := range slices.Chunk(r.segments, segmentsAtOnce) {
			change.Report(ctx, change.Progress{Text: fmt.Sprintf("replaying the change log from revision %d", r.reached.Revision+1)})
			for _, d := range parallel.Map(some, func(s store.Segment) (d download) {
				d.revisions, d.err = r.log.Get(quiet, s, r.ids)
				return d
			}) {
				if d.err != nil {
					yield(snapshot.Revision{}, d.err)
					return
				}
				for _, revision := range d.revisions {
					switch {
					case revision.Number <= r.reached.Revision:
						continue
					case !r.target.Includes(revision.Number, revision.Time):
						r.next = revision
						return
					case !yield(revision, nil):
						return
					}
					r.reached = snapshot.Moment{Revision: revision.Number, Time: revision.Time}
				}
			}
		}
	}
}
