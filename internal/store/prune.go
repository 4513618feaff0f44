package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/spec"
)

// Expired returns the backups that may go, now that pushed is in the store. all is newest first.
//
// Only a manifest shows which cluster a backup belongs to, so a backup without a manifest always stays. So does a backup
// that is not older than pushed: two runs at once then never delete each other's backups, and a wrong clock costs no backup.
func Expired(all []Backup, pushed Manifest, keep spec.Keep) (expired []Backup) {
	own := slices.DeleteFunc(slices.Clone(all), func(b Backup) bool {
		return b.Cluster != pushed.Cluster || b.ClusterID != pushed.ClusterID || b.Time.After(pushed.Time)
	})
	proven := slices.DeleteFunc(slices.Clone(own), func(b Backup) bool { return b.Fault != nil })
	if len(pushed.Alarms) > 0 || !slices.ContainsFunc(proven, func(b Backup) bool { return b.ID == pushed.ID }) {
		return nil
	}
	kept := map[string]bool{}
	markTiers(kept, proven, keep)
	// The backups from a long alarm must not take the places of those from before it.
	markTiers(kept, slices.DeleteFunc(proven, func(b Backup) bool { return len(b.Alarms) > 0 }), keep)
	for _, b := range slices.Backward(own) {
		// A manifest without its snapshot is what a killed prune leaves. Any other fault is for the operator to check.
		if !kept[b.ID] && b.Time.Before(pushed.Time) && (b.Fault == nil || b.Object == "") {
			expired = append(expired, b)
		}
	}
	return expired
}

// markTiers counts only periods that have a backup, so a long pause deletes nothing.
func markTiers(kept map[string]bool, backups []Backup, keep spec.Keep) {
	// A backup from just before a mistake outlives one from just after it, in the same hour.
	for _, b := range backups[:min(len(backups), keep.Hourly)] {
		kept[b.ID] = true
	}
	// Truncate counts from a Monday at midnight, UTC.
	const day = 24 * time.Hour
	for period, number := range map[time.Duration]int{time.Hour: keep.Hourly, day: keep.Daily, 7 * day: keep.Weekly} {
		var last time.Time
		for _, b := range backups {
			if start := b.Time.Truncate(period); !start.Equal(last) && number > 0 {
				kept[b.ID], last, number = true, start, number-1
			}
		}
	}
}

// Delete removes the manifest last, so that the next prune finishes one that was killed.
func (s Store) Delete(ctx context.Context, b Backup) error {
	var names []string
	for _, suffix := range []string{plainSuffix, encryptedSuffix, casSuffix, manifestSuffix} {
		if object, listed := b.objects[suffix]; listed {
			names = append(names, object.Name)
		}
	}
	return s.remove(ctx, names...)
}

func (s Store) remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := s.Bucket.Delete(ctx, name); err != nil {
			return fmt.Errorf("delete %s/%s: %w", s.URL, name, err)
		}
	}
	return nil
}
