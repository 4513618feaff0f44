package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
	"github.com/etcdform/etcdform/internal/sh"
)

// Plan prints what a run would do.
func (p Printer) Plan(result *etcdform.Result) {
	notable := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool {
		return r.Status == etcdform.Unchanged && len(notes(r, etcdform.Remark)) == 0 && !p.Verbose
	})
	p.highlights(result)
	diffs := rollDiffs{}
	for _, s := range foldResources(notable, p.Verbose) {
		p.planned(s.item, diffs)
		p.Out.omitted(0, s.omitted)
		p.Out.printf("\n")
	}
	p.problems(result)
	p.summary(result, "Plan", "to change")
}

// Saved says where a plan has been saved.
func (p Printer) Saved(file string) {
	p.Out.Say("\nThe plan is saved. To make these changes and no others, give the same files and variables to:")
	p.Out.command("etcdform apply --plan " + sh.QuoteIfNeeded(file))
}

func (p Printer) planned(r etcdform.Resource, diffs rollDiffs) {
	mark, colour := statusStyle(r.Status)
	state := string(r.Status)
	if r.Status == etcdform.Changed {
		mark, state = "~", "will change"
	}
	if r.Host != "" {
		state += ", on " + printable(r.Host)
	}
	p.Out.wrapf(4, "%s %s  %s", p.Out.paint(colour, mark), p.Out.paint(bold, printable(r.Address)), p.Out.paint(dim, state))
	for _, remark := range notes(r, etcdform.Remark) {
		p.Out.hanging(4, dim, "# ", dim, remark)
	}
	changes, routine := p.withoutRoutine(r.Changes)
	if routine > 0 {
		p.Out.wrapf(6, "    %s %s routine changes to files, users and units%s",
			p.Out.paint(green, "•"), number(routine), p.Out.paint(dim, "  (--verbose shows them)"))
	}
	for _, s := range fold(changes, p.Verbose, changeKind) {
		p.change(s.item, diffs)
		p.Out.omitted(4, s.omitted)
	}
	if r.Reason != "" {
		p.Out.hanging(4, plain, "", plain, r.Reason)
	}
}

func (p Printer) change(c etcdform.Change, diffs rollDiffs) {
	diff, remark := p.diffLines(c.Diff)
	if c.Founds {
		// Creating a cluster writes several files, so a count of lines would describe none of them.
		remark = ""
	}
	summary := printable(c.Summary)
	if c.Disruption > 0 {
		if step := diffs.earlier(c); step > 0 && len(diff) > 0 && !p.Verbose {
			diff = []string{fmt.Sprintf("the same diff as in step %d", step)}
		}
		p.Out.wrapf(6, "    %s %s  %s", p.Out.paint(boldYellow, "!"), summary,
			p.Out.paint(yellow, fmt.Sprintf("(disruptive step %d)", c.Disruption)))
	} else {
		p.Out.wrapf(6, "    %s %s%s", p.Out.paint(green, "•"), summary, p.Out.paint(dim, remark))
	}
	for _, line := range diff {
		p.Out.printf("        %s\n", p.Out.paint(diffStyle(line), line))
	}
}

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

// isRoutine reports whether a change only sets up a file, a directory, a user or a unit. An edit of a file has a diff
// to read, and so is not routine.
func isRoutine(c etcdform.Change) bool {
	return c.Kind == "configure" && (c.Diff == "" || strings.Contains(c.Diff, "\n@@ -0,0 "))
}

// withoutRoutine leaves out the routine changes, if there are several, and counts them.
func (p Printer) withoutRoutine(changes []etcdform.Change) (rest []etcdform.Change, routine int) {
	rest = slices.DeleteFunc(slices.Clone(changes), isRoutine)
	routine = len(changes) - len(rest)
	if routine < 2 || p.Verbose {
		return changes, 0
	}
	return rest, routine
}
