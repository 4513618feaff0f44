package spec

import "time"

// Maintenance says when a member is defragmented.
type Maintenance struct {
	// Declared is true if the files have the block. Without it, watch defragments nothing.
	Declared  bool
	FreeRatio float64
	MinSize   int64
	Window    Window
}

// Fragmented reports whether a database is due. etcd before 3.4 does not say how much is in use.
func (m Maintenance) Fragmented(size, inUse int64) bool {
	return inUse > 0 && inUse < size && size >= m.MinSize && float64(size-inUse) >= m.FreeRatio*float64(size)
}

// A Window is a part of each day. The zero Window is the whole day.
type Window struct {
	// Text is as in the files.
	Text string
	// From and To count from midnight. A To before From is on the next day.
	From, To time.Duration
	Zone     *time.Location
}

// Has reports whether a time is in the window.
func (w Window) Has(t time.Time) bool {
	if w.Zone == nil {
		return true
	}
	now := SinceMidnight(t.In(w.Zone))
	if w.From < w.To {
		return w.From <= now && now < w.To
	}
	return now >= w.From || now < w.To
}

// SinceMidnight is the time of day that a clock on the wall shows.
func SinceMidnight(t time.Time) time.Duration {
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}
