package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Stream is somewhere to write. Errors in writing are dropped, because a
// reader that has gone away must not stop a run midway.
type Stream struct {
	io.Writer
	Color bool
	// Columns is the width to wrap at. With 0, as for a log, lines stay whole.
	Columns int
}

func (s Stream) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.Writer, format, args...) }

// listItem starts a line of a list in a message.
const listItem = "  - "

// hanging prints text after a lead, with its further lines under its first. An indented line is there to be copied, and
// stays whole, unless it is a listItem.
func (s Stream) hanging(indent int, leadStyle style, lead string, textStyle style, text string) {
	margin := strings.Repeat(" ", indent) + s.paint(leadStyle, lead)
	for _, line := range lines(text) {
		whole := strings.TrimRight(margin+s.paint(textStyle, line), " ")
		switch {
		case strings.HasPrefix(line, listItem):
			whole = s.wrap(whole, indent+width(lead+listItem))
		case !strings.HasPrefix(line, "  "):
			whole = s.wrap(whole, indent+width(lead))
		}
		s.printf("%s\n", whole)
		margin = strings.Repeat(" ", indent+width(lead))
	}
}

func (s Stream) warn(text string) { s.hanging(0, boldYellow, "Warning: ", plain, text) }

func (s Stream) problem(text string) { s.hanging(0, yellow, "! ", plain, text) }

// command prints a line to paste, which is never wrapped.
func (s Stream) command(line string) { s.printf("  %s\n", s.paint(cyan, printable(line))) }

// Say prints a message, wrapped to fit.
func (s Stream) Say(message string) { s.hanging(0, plain, "", plain, message) }

// Wordwrap breaks at every space and hyphen. Two of Unicode's noncharacters stand in for those that must not break.
const fixedSpace, fixedHyphen = "\ufdd0", "\ufdd1"

var (
	// phrase is a command in backticks, a value in quotes, or a short remark in parentheses.
	phrase = regexp.MustCompile("`[^`]*`" + `|"(?:[^"\\]|\\.)*"|\([^()]{1,40}\)`)
	unfix  = strings.NewReplacer(fixedSpace, " ", fixedHyphen, "-")
)

// wrap breaks a line, which may be painted, between words to fit the terminal, and indents what follows each break.
// A word or a phrase that is too long stays whole, so that it can be copied.
func (s Stream) wrap(line string, indent int) string {
	if s.fits(width(line)) || s.Columns <= indent {
		return line
	}
	line = phrase.ReplaceAllStringFunc(line, func(text string) string { return strings.ReplaceAll(text, " ", fixedSpace) })
	line = strings.ReplaceAll(line, "-", fixedHyphen)
	margin := ansi.Truncate(line, indent, "")
	text := ansi.Wordwrap(ansi.TruncateLeft(line, indent, ""), s.Columns-indent, "")
	return unfix.Replace(margin + strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", indent)))
}

func (s Stream) fits(columns int) bool { return s.Columns == 0 || columns <= s.Columns }

// wrapf prints one line, wrapped.
func (s Stream) wrapf(indent int, format string, args ...any) {
	s.printf("%s\n", s.wrap(fmt.Sprintf(format, args...), indent))
}
