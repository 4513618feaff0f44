package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
)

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

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func formatAge(age time.Duration) string {
	switch {
	case age < 2*time.Minute:
		return fmt.Sprintf("%d s", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%d min", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h", age/time.Hour)
	}
	return fmt.Sprintf("%d days", age/(24*time.Hour))
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }

// width counts the columns of a text, which may be painted.
func width(text string) int { return ansi.StringWidth(text) }

func pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(columns-width(text), 0))
}

func cut(text string, columns int) string { return ansi.Truncate(text, columns, "…") }
