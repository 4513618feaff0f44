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
	p.Finished(result, "Apply", "changed")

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
		p.Out.Say(hint)
	}
	// The command deletes data, so it is offered only for a cluster that is new.
	if removal != "" && CreatedCluster(result) {
		p.Out.printf("\nTo remove it all, data included:\n")
		p.Out.command(removal)
	}
}

// CreatedCluster reports whether an apply started members as a new cluster.
func CreatedCluster(result *etcdform.Result) bool {
	return slices.ContainsFunc(result.Resources, func(r etcdform.Resource) bool {
		return slices.ContainsFunc(r.Changes, func(c etcdform.Change) bool { return c.Founds })
	})
}

// Finished prints the end of the named operation. effect is what it does to a resource, such as "removed".
func (p Printer) Finished(result *etcdform.Result, operation, effect string) {
	p.outcomes(result)
	p.summary(result, operation, effect)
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
	p.problems(result)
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

// summary prints the last line of a result. changed is the word for Summary.Changed.
func (p Printer) summary(result *etcdform.Result, operation, changed string) {
	s := result.Summary
	var counts []string
	for _, part := range []struct {
		n    int
		word string
	}{
		{s.Changed, changed}, {s.Unchanged, "unchanged"}, {s.Waiting, "waiting"},
		{s.Failed, "failed"}, {s.Ignored, "ignored"}, {s.Skipped, "skipped"},
	} {
		if part.n > 0 {
			counts = append(counts, number(part.n)+" "+part.word)
		}
	}
	colour, verdict := boldGreen, operation+" complete:"
	if s.Waiting+s.Ignored+s.Skipped > 0 {
		colour = boldYellow
	}
	switch {
	case result.Interrupted:
		colour, verdict = boldRed, operation+" interrupted:"
	case result.Refused:
		colour, verdict = boldRed, operation+" refused, and nothing was changed:"
	case s.Failed > 0 || result.Error != "":
		colour, verdict = boldRed, operation+" failed:"
	case !result.HasChanges() && result.HasPendingRestarts():
		verdict = "No changes, but a restart is pending:"
	case !result.HasChanges():
		verdict = "No changes."
	case operation == "Plan":
		verdict = "Plan:"
	}
	if len(counts) == 0 {
		counts = []string{"0 resources"}
	}
	p.Out.wrapf(2, "%s %s.", p.Out.paint(colour, verdict), strings.Join(counts, ", "))
}

func notes(r etcdform.Resource, kind etcdform.NoteKind) (texts []string) {
	for _, note := range r.Notes {
		if note.Kind == kind {
			texts = append(texts, note.Text)
		}
	}
	return texts
}
