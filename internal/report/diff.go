package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

// longDiff is the number of lines beyond which a diff needs --verbose.
const longDiff = 100

// rollDiffs maps the edit that a disruptive step makes to the first step that made it.
type rollDiffs map[string]int

// earlier returns the number of a step that adds and removes the same lines as c,
// or 0. The lines around them differ from member to member, and do not count.
func (seen rollDiffs) earlier(c etcdform.Change) int {
	var edit strings.Builder
	all := lines(c.Diff)
	for i := 0; i < len(all); i++ {
		if isFileHeader(all[i:]) {
			i++
		} else if strings.HasPrefix(all[i], "+") || strings.HasPrefix(all[i], "-") {
			edit.WriteString(all[i] + "\n")
		}
	}
	first := seen[edit.String()]
	if first == 0 && edit.Len() > 0 {
		seen[edit.String()] = c.Disruption
	}
	return first
}

func isFileHeader(diff []string) bool {
	return len(diff) > 2 && strings.HasPrefix(diff[0], "--- ") && strings.HasPrefix(diff[1], "+++ ") && strings.HasPrefix(diff[2], "@@ ")
}

// diffLines returns the lines to show of a diff, or a remark in their place.
func (p Printer) diffLines(diff string) (shown []string, remark string) {
	if diff == "" {
		return nil, ""
	}
	shown = lines(diff)
	// The summary has already named the file.
	if isFileHeader(shown) {
		shown = shown[2:]
	}
	shown = slices.DeleteFunc(shown, func(line string) bool { return !p.Verbose && strings.HasPrefix(line, `\ No newline`) })
	switch {
	case p.Verbose || len(shown) == 0:
	case strings.HasPrefix(shown[0], "@@ -0,0 ") && len(shown) == 2:
		return shown[1:], ""
	case strings.HasPrefix(shown[0], "@@ -0,0 "):
		return nil, fmt.Sprintf("  (%s)", count(len(shown)-1, "line"))
	case len(shown) > longDiff:
		return append(shown[:longDiff], fmt.Sprintf("… and %s (--verbose shows all)", count(len(shown)-longDiff, "more line"))), ""
	}
	return shown, ""
}
