package report

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

// addressColumn bounds the padding that one long address costs all others.
const addressColumn = 40

// Applied prints the end of an apply. removal is the command that undoes it.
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
		p.Out.unwrapped().hanging(0, plain, "", plain, hint)
	}
	if slices.ContainsFunc(result.Resources, created) {
		p.Out.printf("\nTo remove it all, data included:\n")
		p.Out.unwrapped().hanging(2, plain, "", cyan, removal)
	}
}

// created tells a first run from a change to something that is in use, which is
// no occasion for a command that deletes data.
func created(r etcdform.Resource) bool {
	did := func(what string) bool {
		return slices.ContainsFunc(r.Changes, func(c etcdform.Change) bool { return strings.HasPrefix(c.Summary, what) })
	}
	return did("found the cluster") || (did("start ") && did("create "))
}

// Destroyed prints the end of a destroy.
func (p Printer) Destroyed(result *etcdform.Result) { p.Finished(result, "Destroy") }

// Finished prints the end of the named operation.
func (p Printer) Finished(result *etcdform.Result, operation string) {
	p.outcomes(result)
	p.summary(result, operation, "changed")
}

func (p Printer) outcomes(result *etcdform.Result) {
	samples := fold(result.Resources, p.Verbose, resourceKind)
	column := 0
	for _, s := range samples {
		column = min(max(column, width(s.item.Address)), addressColumn)
	}
	said := map[string]bool{}
	for _, s := range samples {
		r := s.item
		mark, colour := look(r.Status)
		status, detail := string(r.Status), outcomeDetail(r)
		if detail != "" {
			status = pad(status, len(etcdform.Unchanged)+1)
		}
		p.Out.wrapf(4, "%s %s  %s%s", p.Out.paint(colour, mark), pad(printable(r.Address), column),
			p.Out.paint(colour, status), p.Out.paint(dim, detail))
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

func outcomeDetail(r etcdform.Resource) string {
	switch {
	case len(r.Changes) == 0:
		return ""
	case r.Status != etcdform.Changed:
		return "after " + count(len(r.Changes), "change")
	case len(r.Changes) == 1:
		return printable(r.Changes[0].Summary)
	}
	return count(len(r.Changes), "change")
}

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
	case !result.HasChanges():
		verdict = "No changes."
	case operation == "Plan":
		verdict = "Plan:"
	}
	if len(counts) == 0 {
		counts = []string{"0 resources"}
	}
	p.Out.printf("%s %s.\n", p.Out.paint(colour, verdict), strings.Join(counts, ", "))
}
