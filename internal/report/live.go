package report

import (
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// A liveArea is the lines at the end of a terminal's output that each frame replaces. Between frames the cursor waits at
// their top, where neither a typed Enter nor a narrower window scrolls them out of reach.
type liveArea struct {
	// drawnAt is zero while the area is empty.
	drawnAt time.Time
	drawnOn screenSize
}

type screenSize struct{ columns, rows int }

// eraseBelow starts in the second column: from the screen's top left corner, tmux would move the lines to the scrollback.
const eraseBelow = "\r" + ansi.EraseLineRight + ansi.CUF1 + ansi.EraseScreenBelow + "\r"

// frame returns what erases the live lines, prints the lasting text, and draws new live lines. One write does not flicker.
func (a *liveArea) frame(lasting string, live []string, size screenSize) string {
	var frame strings.Builder
	if !a.drawnAt.IsZero() {
		// Typing moves the cursor. After Ctrl-Z or a change of size, the saved position is no longer the area's.
		if size == a.drawnOn && time.Since(a.drawnAt) < time.Second {
			frame.WriteString(ansi.RestoreCursor)
		}
		frame.WriteString(eraseBelow)
	}
	frame.WriteString(lasting)
	*a = liveArea{}
	if len(live) > 0 {
		// A terminal may draw a character wider than Unicode says.
		frame.WriteString(ansi.ResetModeAutoWrap + strings.Join(live, "\n") + "\n" + ansi.SetModeAutoWrap)
		frame.WriteString(ansi.CursorUp(len(live)) + ansi.SaveCursor)
		*a = liveArea{drawnAt: time.Now(), drawnOn: size}
	}
	return frame.String()
}
