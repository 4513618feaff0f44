package snapshot

import (
	"fmt"
	"time"
)

// FormatTime writes a time of the change log, which counts milliseconds.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Describe rounds the start up, so that a restore takes both times as they are written.
func (s Span) Describe() string {
	from := FormatTime(s.From.Time.Add(time.Millisecond - time.Nanosecond))
	return fmt.Sprintf("revisions %d to %d, from %s to %s", s.From.Revision, s.To.Revision, from, max(from, FormatTime(s.To.Time)))
}
