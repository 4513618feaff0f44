package report

import (
	"fmt"
	"regexp"
	"strings"
)

var escape = regexp.MustCompile("\x1b\\[[0-9;]*m")

// wrap breaks a line, which may be painted, between words to fit the terminal,
// and indents what follows each break. A word that is too long stays whole, so
// that a path can be copied.
func (s Stream) wrap(line string, indent int) string {
	if s.Columns <= indent {
		return line
	}
	var b strings.Builder
	column, gap := 0, ""
	for word := range strings.SplitSeq(line, " ") {
		w := width(escape.ReplaceAllString(word, ""))
		switch {
		case word == "":
			gap += " "
			continue
		case w > 0 && column > indent && column+len(gap)+w > s.Columns:
			column, gap = 0, strings.Repeat(" ", indent)
			b.WriteString("\n")
		}
		b.WriteString(gap + word)
		column, gap = column+len(gap)+w, " "
	}
	return b.String()
}

// wrapf prints one line, wrapped.
func (s Stream) wrapf(indent int, format string, args ...any) {
	s.printf("%s\n", s.wrap(fmt.Sprintf(format, args...), indent))
}

// unwrapped is for commands, which must stay on one line to be copied.
func (s Stream) unwrapped() Stream {
	s.Columns = 0
	return s
}
