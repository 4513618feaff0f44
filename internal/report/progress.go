package report

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/config/lang"
)

const (
	frameInterval = 100 * time.Millisecond
	// Without a terminal, a long step is mentioned after firstReminder and then
	// every reminderInterval, so that a log shows what a run hangs on.
	firstReminder    = 5 * time.Second
	reminderInterval = 15 * time.Second
	// maxActive bounds the running steps that are shown at a time.
	maxActive = 8
)

// Progress shows a run while it is under way. It is safe for concurrent use.
type Progress struct {
	out     Stream
	options ProgressOptions

	mu      sync.Mutex
	running map[int64]*step
	// pending holds finished lines until the next frame, so that thousands of
	// steps do not each redraw the screen.
	pending bytes.Buffer
	// similar counts finished steps by kind. unshown of them have had no line
	// since unshownSince.
	similar      map[string]int
	unshown      int
	unshownSince time.Time
	printed      bool
	// warned has the warnings that were shown, since a plan and its apply have the same ones.
	warned map[string]bool
	live   liveArea
	// ended keeps the live lines from being drawn again.
	ended bool
}

// A step is the latest event of one that is running.
type step struct {
	event           etcdform.Event
	began, remindAt time.Time
}

// ProgressOptions say how a run is shown.
type ProgressOptions struct {
	// Screen gives the size of the terminal, and is nil without one.
	Screen func() (columns, rows int)
	// Verbose gives each of many similar steps its line.
	Verbose bool
	// Causes adds the error to the line of a step that failed, where no summary will have it.
	Causes bool
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out Stream, o ProgressOptions) *Progress {
	return &Progress{out: out, options: o, running: map[int64]*step{}, similar: map[string]int{}, warned: map[string]bool{}}
}

// During keeps the display up to date while operation runs, and clears it.
func (p *Progress) During(operation func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(frameInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.tick()
			case <-done:
				return
			}
		}
	})
	operation()
	close(done)
	wg.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.tellUnshown()
	if p.printed {
		p.pending.WriteString("\n")
	}
	p.printed = false
	clear(p.running)
	clear(p.similar)
	p.flush()
}

// Handle takes in an event.
func (p *Progress) Handle(e etcdform.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.running[e.Step]
	switch {
	case e.Kind == etcdform.Warned:
		p.warn(e.Text)
	case e.Kind == etcdform.StepBegan:
		now := time.Now()
		p.running[e.Step] = &step{event: e, began: now, remindAt: now.Add(firstReminder)}
	case s == nil:
	case e.Kind == etcdform.StepProgressed:
		s.event = e
	case e.Kind == etcdform.StepEnded:
		delete(p.running, e.Step)
		if e.Summary != "" {
			p.finished(e, time.Since(s.began))
		}
	}
}

// Write prints whole lines, such as a log's, above the live ones.
func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.Write(text)
	p.flush()
	return len(text), nil
}

// Say prints a message above the live lines, wrapped to fit.
func (p *Progress) Say(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.above().Say(message)
	p.flush()
}

// above queues what is written for the place above the live lines.
func (p *Progress) above() Stream {
	s := p.out
	s.Writer = &p.pending
	return s
}

func (p *Progress) warn(text string) {
	if !p.warned[text] {
		p.warned[text], p.printed = true, true
		p.above().warn(text)
		p.flush()
	}
}

// End erases the live lines for good, for a process that exits amid an operation.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	p.flush()
}

func (p *Progress) finished(e etcdform.Event, took time.Duration) {
	kind := lang.TypeOf(e.Address) + " " + string(e.Status) + " " + e.ChangeKind
	p.similar[kind]++
	if !p.options.Verbose && p.similar[kind] > foldAbove {
		p.unshown++
		if p.unshown == 1 {
			p.unshownSince = time.Now()
		}
		return
	}
	mark, colour := statusStyle(e.Status)
	text := printable(e.Summary)
	if e.Error != "" {
		end := ": " + string(e.Status)
		if p.options.Causes {
			end += ": " + firstLine(e.Error)
		}
		text += p.out.paint(colour, end)
	}
	if took >= time.Second {
		text += p.out.paint(dim, fmt.Sprintf(" (%s)", took.Round(100*time.Millisecond)))
	}
	p.line(p.out.paint(colour, mark), p.out.paint(dim, printable(e.Address)+":")+" "+text)
	// A log must be complete even if the run is killed.
	if p.options.Screen == nil {
		p.flush()
	}
}

// line queues a line that stays. Only a terminal gets its mark.
func (p *Progress) line(mark, text string) {
	if p.options.Screen != nil {
		text = p.out.wrap(mark+" "+text, 4)
	}
	p.pending.WriteString(text + "\n")
	p.printed = true
}

func (p *Progress) tellUnshown() {
	if p.unshown > 0 {
		p.line(" ", p.out.paint(dim, "and "+count(p.unshown, "more step")+" like those (--verbose shows all)"))
		p.unshown = 0
	}
}

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.options.Screen == nil {
		p.remind()
	}
	p.flush()
}

func (p *Progress) remind() {
	if time.Since(p.unshownSince) >= firstReminder {
		p.tellUnshown()
	}
	told := 0
	for _, s := range p.oldestFirst() {
		if time.Now().Before(s.remindAt) {
			continue
		}
		s.remindAt = time.Now().Add(reminderInterval)
		told++
		if told <= maxActive {
			p.line("", fmt.Sprintf("%s (%s%s so far)", s.title(), s.amount(", "), s.elapsed()))
		}
	}
}

func (p *Progress) oldestFirst() []*step {
	return slices.SortedFunc(maps.Values(p.running), func(a, b *step) int { return cmp.Compare(a.event.Step, b.event.Step) })
}

// flush prints the pending lines, and replaces the live ones.
func (p *Progress) flush() {
	defer p.pending.Reset()
	text := p.pending.String()
	if p.options.Screen != nil {
		columns, rows := p.options.Screen()
		text = p.live.frame(text, p.liveLines(columns-1, rows), screenSize{columns, rows})
	}
	if text != "" {
		p.out.printf("%s", text)
	}
}

const (
	spinner  = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	barWidth = 20
	// minTitle is the room that a bar must leave for saying what it measures.
	minTitle = 24
	// minRows has room for one step, the count of the others, and the line break after them.
	minRows = 3
)

// liveLines draws the running steps. No line may wrap or scroll out of reach,
// or the next frame could not erase it.
func (p *Progress) liveLines(columns, rows int) (live []string) {
	if p.ended || rows < minRows {
		return nil
	}
	steps := p.oldestFirst()
	shown := min(len(steps), maxActive, max(rows-minRows, 1))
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
		doing = strings.TrimSuffix(firstLine(s.event.Text), ":")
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
