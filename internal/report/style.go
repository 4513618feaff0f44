package report

import (
	"strings"

	"github.com/etcdform/etcdform"
)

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
