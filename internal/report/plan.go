package report

import (
	"fmt"
	"slices"

	"github.com/etcdform/etcdform"
)

// Plan prints what a run would do.
func (p Printer) Plan(result *etcdform.Result) {
	notable := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool {
		return r.Status == etcdform.Unchanged && len(notes(r, etcdform.Remark)) == 0 && !p.Verbose
	})
	diffs := rollDiffs{}
	for _, s := range foldResources(notable, p.Verbose) {
		p.planned(s.item, diffs)
		p.Out.omitted(0, s.omitted)
		p.Out.printf("\n")
	}
	p.Warnings(result)
	p.failures(result)
	p.summary(result, "Plan", "to change")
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
	for _, s := range fold(r.Changes, p.Verbose, changeKind) {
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
