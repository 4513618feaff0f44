package report

import (
	"fmt"
	"strings"
	"time"
)

const (
	spinner  = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	barWidth = 20
	// minTitle is the room that a bar must leave for saying what it measures.
	minTitle = 24
)

// liveLines draws the running steps. No line may wrap or scroll out of reach,
// or the next frame could not erase it.
func (p *Progress) liveLines() (live []string) {
	if p.screen == nil || p.ended {
		return nil
	}
	columns, rows := p.screen()
	columns--
	steps := p.oldestFirst()
	shown := min(len(steps), maxActive, max(rows-3, 1))
	for _, s := range steps[:shown] {
		live = append(live, p.liveLine(s, columns))
	}
	var rest []string
	if shown < len(steps) {
		rest = append(rest, number(len(steps)-shown)+" more running")
	}
	if p.unshown > 0 {
		rest = append(rest, number(p.unshown)+" more done")
	}
	if len(rest) > 0 {
		live = append(live, p.out.paint(dim, cut("  and "+strings.Join(rest, ", "), columns)))
	}
	return live
}

func (p *Progress) liveLine(s *step, columns int) string {
	frames := []rune(spinner)
	frame := frames[int(time.Since(s.began)/frameInterval)%len(frames)]
	room := columns - 2

	var bar, tail string
	if s.event.Done > 0 || s.event.Total > 0 {
		tail = " " + s.amount("")
	} else if s.elapsed() > 0 {
		tail = " " + s.elapsed().String()
	}
	if room-width(tail) < minTitle {
		tail = ""
	}
	if s.event.Total > 0 && room-width(tail)-barWidth-1 >= minTitle {
		filled := int(min(max(s.event.Done, 0), s.event.Total) * barWidth / s.event.Total)
		bar = " " + strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
	}
	title := cut(s.title(), room-width(bar)-width(tail))
	return p.out.paint(cyan, string(frame)) + " " + title + p.out.paint(cyan, bar) + p.out.paint(dim, tail)
}

func (s *step) title() string {
	doing := "checking"
	if s.event.Text != "" {
		doing = firstLine(s.event.Text)
	} else if s.event.Summary != "" {
		doing = firstLine(s.event.Summary)
	}
	return printable(s.event.Address) + ": " + doing
}

// amount says how much of a transfer is done, followed by end, or is empty.
func (s *step) amount(end string) string {
	switch {
	case s.event.Total > 0:
		return fmt.Sprintf("%s of %s%s", size(s.event.Done), size(s.event.Total), end)
	case s.event.Done > 0:
		return size(s.event.Done) + end
	}
	return ""
}

func (s *step) elapsed() time.Duration { return time.Since(s.began).Truncate(time.Second) }
