package monitor

import (
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/status"
)

// The size of a plot's area, in the units of page.html's viewBox.
const plotWidth, plotHeight = 400, 90

// A plot has sizes over time, on an axis from zero. A nil plot has nothing to show.
type plot struct {
	Top      int64
	From, To time.Time
	Series   []series
}

type series struct {
	Name   string
	Points []point
}

type point struct {
	X, Y float64
	status.Size
}

func databasePlot(members []Member) *plot {
	var names []string
	var sizes [][]status.Size
	for _, m := range members {
		names, sizes = append(names, m.Name), append(sizes, m.Sizes)
	}
	return newPlot(names, sizes, time.Time{})
}

// backupPlot ends now, so that a store which gets no more backups shows it.
func backupPlot(s Store) *plot {
	return newPlot([]string{s.Address}, [][]status.Size{s.Sizes}, time.Now())
}

func newPlot(names []string, sizes [][]status.Size, until time.Time) *plot {
	all := slices.Concat(sizes...)
	if len(all) == 0 {
		return nil
	}
	p := &plot{Top: 1, From: all[0].Time, To: until}
	for _, s := range all {
		p.Top = max(p.Top, s.Bytes)
		if s.Time.Before(p.From) {
			p.From = s.Time
		}
		if s.Time.After(p.To) {
			p.To = s.Time
		}
	}
	length := max(p.To.Sub(p.From), time.Second)
	for i, name := range names {
		line := series{Name: name}
		for _, s := range sizes[i] {
			x, y := plotWidth*s.Time.Sub(p.From).Seconds()/length.Seconds(), plotHeight*(1-float64(s.Bytes)/float64(p.Top))
			line.Points = append(line.Points, point{x, y, s})
		}
		p.Series = append(p.Series, line)
	}
	return p
}
