package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

// longDiff is the number of lines beyond which a diff needs --verbose.
const longDiff = 100

// Plan prints what a run would do.
func (p Printer) Plan(result *etcdform.Result) {
	notable := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool {
		return r.Status == etcdform.Unchanged && len(notes(r, etcdform.Remark)) == 0 && !p.Verbose
	})
	for _, s := range fold(notable, p.Verbose, resourceKind) {
		p.planned(s.item)
		p.Out.omitted(0, s.omitted)
		p.Out.printf("\n")
	}
	p.Warnings(result)
	p.failures(result)
	p.summary(result, "Plan", "to change")
}

func (p Printer) planned(r etcdform.Resource) {
	mark, colour := look(r.Status)
	state := string(r.Status)
	if r.Status == etcdform.Changed {
		mark, state = "~", "will change"
	}
	if r.Host != "" {
		state += ", on " + printable(r.Host)
	}
	p.Out.printf("%s %s  %s\n", p.Out.paint(colour, mark), p.Out.paint(bold, printable(r.Address)), p.Out.paint(dim, state))
	for _, remark := range notes(r, etcdform.Remark) {
		p.Out.hanging(4, dim, "# ", dim, remark)
	}
	for _, s := range fold(r.Changes, p.Verbose, changeKind) {
		p.change(s.item)
		p.Out.omitted(4, s.omitted)
	}
	if r.Reason != "" {
		p.Out.hanging(4, colour, string(r.Status)+": ", plain, r.Reason)
	}
}

func (p Printer) change(c etcdform.Change) {
	diff, aside := p.diffLines(c.Diff)
	summary := printable(c.Summary)
	if c.Disruption > 0 {
		p.Out.wrapf(6, "    %s %s  %s", p.Out.paint(boldYellow, "!"), summary,
			p.Out.paint(yellow, fmt.Sprintf("(disruptive step %d)", c.Disruption)))
	} else {
		p.Out.wrapf(6, "    %s %s%s", p.Out.paint(green, "•"), summary, p.Out.paint(dim, aside))
	}
	for _, line := range diff {
		p.Out.printf("        %s\n", p.Out.paint(diffStyle(line), line))
	}
}

// diffLines returns the lines to show of a diff, or a remark in their place.
func (p Printer) diffLines(diff string) (shown []string, aside string) {
	if diff == "" {
		return nil, ""
	}
	shown = lines(diff)
	// The summary has already named the file.
	if len(shown) > 2 && strings.HasPrefix(shown[0], "--- ") && strings.HasPrefix(shown[1], "+++ ") {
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
