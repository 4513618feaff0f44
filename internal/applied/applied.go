// Package applied tells watch whether its files are older than those of the last apply. It is pure.
package applied

import (
	"slices"
	"time"
)

// Format is the version of a Mark's stored form.
const Format = 1

// A Mark says which files were applied last. Every member's host has a copy. The zero Mark is that of hosts without one.
type Mark struct {
	Format int `json:"format"`
	// Serial orders the copies.
	Serial uint64 `json:"serial"`
	// Digest identifies the files, and is empty after a destroy.
	Digest string `json:"digest"`
	// Earlier are the digests of earlier applies, newest first.
	Earlier []string  `json:"earlier,omitempty"`
	Time    time.Time `json:"time"`
	// By is a user and a machine.
	By string `json:"by"`
}

const remembered = 50

// Newest returns the latest of the copies.
func Newest(copies []Mark) (newest Mark) {
	for _, m := range copies {
		if m.Serial > newest.Serial || (m.Serial == newest.Serial && m.Time.After(newest.Time)) {
			newest = m
		}
	}
	return newest
}

// Next returns the mark after an apply of files with a digest. The same files keep the same mark.
func (m Mark) Next(digest, by string, now time.Time) Mark {
	if m.Serial != 0 && m.Digest == digest {
		return m
	}
	earlier := slices.DeleteFunc(append([]string{m.Digest}, m.Earlier...), func(d string) bool { return d == "" || d == digest })
	return Mark{Format: Format, Serial: m.Serial + 1, Digest: digest, Earlier: earlier[:min(len(earlier), remembered)], Time: now.UTC(), By: by}
}

// Files describes the files that a watch read last.
type Files struct {
	Digest   string
	Modified time.Time
}

// A Follower decides for one watch, round after round.
type Follower struct {
	// base is the last apply that the watch's files were known to include. seen is the last mark that the watch has read.
	base, seen Mark
	outdated   bool
}

// Follows reports whether the files are those of the last apply, or an edit of them.
func (f *Follower) Follows(last Mark, files Files) bool {
	if last.Serial == 0 || (last.Serial < f.seen.Serial && last.Time.Before(f.seen.Time)) {
		// The hosts that have the newest mark may be unreachable.
		return !f.outdated
	}
	f.seen = last
	switch {
	case last.Digest == files.Digest:
		f.outdated = false
	case f.outdated || last.Digest == "":
		f.outdated = true
	case f.base.Serial != 0:
		f.outdated = f.base.Digest != last.Digest
	default:
		// A watch that has just started has not seen the edit. A copy of old files is new too, but has been applied before.
		f.outdated = !files.Modified.After(last.Time) || slices.Contains(last.Earlier, files.Digest)
	}
	if !f.outdated {
		f.base = last
	}
	return !f.outdated
}

// Applied notes that the watch has applied its files, which may have left a new mark.
func (f *Follower) Applied(mark Mark) { f.base, f.seen = mark, mark }
