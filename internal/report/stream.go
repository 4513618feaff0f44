package report

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"

	"github.com/etcdform/etcdform"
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

// hanging prints text after a lead, with its further lines under its first.
func (s Stream) hanging(indent int, leadStyle style, lead string, textStyle style, text string) {
	margin := strings.Repeat(" ", indent) + s.paint(leadStyle, lead)
	for _, line := range lines(text) {
		whole := strings.TrimRight(margin+s.paint(textStyle, line), " ")
		// An indented line is there to be copied.
		if !strings.HasPrefix(line, "  ") {
			whole = s.wrap(whole, indent+width(lead))
		}
		s.printf("%s\n", whole)
		margin = strings.Repeat(" ", indent+width(lead))
	}
}

var escape = regexp.MustCompile("\x1b\\[[0-9;]*m")

// wrap breaks a line, which may be painted, between words to fit the terminal,
// and indents what follows each break. A word that is too long stays whole, so
// that a path can be copied. go-wordwrap would count each character of a colour's
// escape sequence, and each wide character, as one column.
func (s Stream) wrap(line string, indent int) string {
	if s.Columns <= indent {
		return line
	}
	var b strings.Builder
	column, gap := 0, ""
	for _, word := range words(line, (s.Columns-indent)*2/3) {
		w := visibleWidth(word)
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

// words splits a line at its spaces, but for those within parentheses that take up
// no more than longest columns.
func words(line string, longest int) (split []string) {
	for rest := strings.Split(line, " "); len(rest) > 0; {
		n := 1
		if strings.HasPrefix(escape.ReplaceAllString(rest[0], ""), "(") {
			end := slices.IndexFunc(rest[:min(len(rest), longest)], func(word string) bool { return strings.Contains(word, ")") })
			if end > 0 && visibleWidth(strings.Join(rest[:end+1], " ")) <= longest {
				n = end + 1
			}
		}
		split, rest = append(split, strings.Join(rest[:n], " ")), rest[n:]
	}
	return split
}

func visibleWidth(painted string) int { return width(escape.ReplaceAllString(painted, "")) }

func (s Stream) fits(columns int) bool { return s.Columns == 0 || columns <= s.Columns }

// wrapf prints one line, wrapped.
func (s Stream) wrapf(indent int, format string, args ...any) {
	s.printf("%s\n", s.wrap(fmt.Sprintf(format, args...), indent))
}

// A style is the parameters of an ANSI escape sequence.
type style string

const (
	plain      style = ""
	bold       style = "1"
	dim        style = "2"
	red        style = "31"
	green      style = "32"
	yellow     style = "33"
	cyan       style = "36"
	boldRed    style = "1;31"
	boldGreen  style = "1;32"
	boldYellow style = "1;33"
)

func (s Stream) paint(st style, text string) string {
	if !s.Color || st == plain || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// statusStyle returns the mark and the colour of a status.
func statusStyle(status etcdform.Status) (string, style) {
	switch status {
	case etcdform.Changed:
		return "✓", green
	case etcdform.Waiting:
		return "…", yellow
	case etcdform.Failed:
		return "✗", red
	case etcdform.Ignored:
		return "!", yellow
	case etcdform.Skipped:
		return "-", yellow
	}
	return "·", dim
}

func diffStyle(line string) style {
	switch {
	case strings.HasPrefix(line, "+"):
		return green
	case strings.HasPrefix(line, "-"):
		return red
	case strings.HasPrefix(line, "@@"):
		return cyan
	}
	return dim
}

// printable spells out control characters and invalid bytes, so that a key's
// value or a server's message cannot steer the terminal.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case r == '\t':
			b.WriteString("    ")
		case unicode.IsControl(r):
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}

// lines splits text into printable lines, of which there is at least one.
func lines(text string) []string {
	split := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for i, line := range split {
		split[i] = printable(line)
	}
	return split
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return printable(line)
}

func width(text string) int { return runewidth.StringWidth(text) }

func pad(text string, columns int) string { return runewidth.FillRight(text, columns) }

func cut(text string, columns int) string {
	if columns < 1 {
		return ""
	}
	return runewidth.Truncate(text, columns, "…")
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
