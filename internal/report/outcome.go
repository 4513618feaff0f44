package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

const (
	// logColumns is the width that columns are laid out for without a terminal.
	logColumns = 120
	// besideAddress is the room that a row needs for all but its address.
	besideAddress = len("x   changed   99 changes")
)

// Applied prints the end of an apply. removal is the command that undoes it, or
// empty if no command is to be offered.
func (p Printer) Applied(result *etcdform.Result, removal string) {
	p.outcomes(result)
	p.summary(result, "Apply", "changed")

	var hints []string
	for _, r := range result.Resources {
		if r.Status != etcdform.Changed && r.Status != etcdform.Unchanged && r.Status != etcdform.Waiting {
			continue
		}
		for _, hint := range notes(r, etcdform.Hint) {
			if !slices.Contains(hints, hint) {
				hints = append(hints, hint)
			}
		}
	}
	if len(hints) == 0 || result.Interrupted || result.Refused {
		return
	}
	p.Out.printf("\n")
	for _, hint := range hints {
		p.hint(hint)
	}
	// The command deletes data, so it is offered only for a cluster that is new.
	if removal != "" && CreatedCluster(result) {
		p.Out.printf("\nTo remove it all, data included:\n")
		p.Out.printf("  %s\n", p.Out.paint(cyan, printable(removal)))
	}
}

// hint leaves indented lines whole, since they are there to be copied.
func (p Printer) hint(text string) {
	for _, line := range lines(text) {
		if !strings.HasPrefix(line, " ") {
			line = p.Out.wrap(line, 0)
		}
		p.Out.printf("%s\n", line)
	}
}

// CreatedCluster reports whether an apply started members as a new cluster.
func CreatedCluster(result *etcdform.Result) bool {
	return slices.ContainsFunc(result.Resources, func(r etcdform.Resource) bool {
		return slices.ContainsFunc(r.Changes, func(c etcdform.Change) bool { return c.Founds })
	})
}

// Destroyed prints the end of a destroy.
func (p Printer) Destroyed(result *etcdform.Result) {
	p.outcomes(result)
	p.summary(result, "Destroy", "removed")
}

// Finished prints the end of the named operation.
func (p Printer) Finished(result *etcdform.Result, operation string) {
	p.outcomes(result)
	p.summary(result, operation, "changed")
}

func (p Printer) outcomes(result *etcdform.Result) {
	samples := foldResources(result.Resources, p.Verbose)
	column, widest := 0, cmp.Or(p.Out.Columns, logColumns)-besideAddress
	for _, s := range samples {
		if w := width(printable(s.item.Address)); w <= widest {
			column = max(column, w)
		}
	}
	said := map[string]bool{}
	for _, s := range samples {
		r := s.item
		p.outcome(r, column)
		if r.Reason != "" {
			p.Out.hanging(4, plain, "", plain, r.Reason)
		}
		for _, remark := range notes(r, etcdform.Remark) {
			if p.Verbose || len(r.Changes) > 0 && !said[remark] {
				said[remark] = true
				p.Out.hanging(4, dim, "# ", dim, remark)
			}
		}
		p.Out.omitted(2, s.omitted)
	}
	if len(samples) > 0 {
		p.Out.printf("\n")
	}
	p.Warnings(result)
	p.failures(result)
}

// outcome prints a resource's row. An address that is wider than its column gets a
// line to itself, so that every status stands in the same place.
func (p Printer) outcome(r etcdform.Resource, column int) {
	mark, colour := statusStyle(r.Status)
	lead, address := p.Out.paint(colour, mark), printable(r.Address)
	if width(address) > column {
		p.Out.printf("%s %s\n", lead, address)
		lead, address = " ", ""
	}
	status, detail := string(r.Status), ""
	if len(r.Changes) > 0 {
		status, detail = pad(status, len(etcdform.Unchanged)+1), count(len(r.Changes), "change")
	}
	indent := width(mark+" ") + column + columnGap
	switch {
	case len(r.Changes) > 0 && r.Status != etcdform.Changed:
		detail = "after " + detail
	case len(r.Changes) == 1:
		if summary := printable(r.Changes[0].Summary); p.Out.fits(indent + len(status) + width(summary)) {
			detail = summary
		}
	}
	p.Out.wrapf(indent, "%s %s  %s%s", lead, pad(address, column), p.Out.paint(colour, status), p.Out.paint(dim, detail))
}
