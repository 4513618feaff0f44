package lang

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// maxErrors is where loading gives up. Each error may search every name for a
// suggestion, so a generated file that repeats a mistake would take very long.
const maxErrors = 200

// problems collects diagnostics, dropping those that another instance of the
// same block already gave.
type problems struct {
	diags  hcl.Diagnostics
	errors int
	// instance numbers the instance being evaluated.
	instance int
	first    map[problemPlace]int
	seen     map[problemText]bool
}

type problemPlace struct {
	subject hcl.Range
	summary string
}

type problemText struct {
	problemPlace
	detail string
}

// add reports whether diags is free of errors, repeated or not.
func (p *problems) add(diags ...*hcl.Diagnostic) bool {
	for _, d := range diags {
		if p.full() || p.repeats(d) {
			continue
		}
		p.diags = append(p.diags, d)
		if d.Severity == hcl.DiagError {
			p.errors++
		}
	}
	return !hcl.Diagnostics(diags).HasErrors()
}

func (p *problems) repeats(d *hcl.Diagnostic) bool {
	place := problemPlace{summary: d.Summary}
	if d.Subject != nil {
		place.subject = *d.Subject
		if first, ok := p.first[place]; ok && first != p.instance {
			return true
		}
		p.first[place] = p.instance
	}
	text := problemText{place, d.Detail}
	repeated := p.seen[text]
	p.seen[text] = true
	return repeated
}

func (p *problems) full() bool { return p.errors >= maxErrors }

func (p *problems) errorf(subject hcl.Range, summary, format string, args ...any) {
	p.add(errorAt(subject, summary, format, args...))
}

// errorAt makes an error. The zero Range stands for no place in any file.
func errorAt(subject hcl.Range, summary, format string, args ...any) *hcl.Diagnostic {
	d := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...)}
	if subject != (hcl.Range{}) {
		d.Subject = &subject
	}
	return d
}

func warningAt(subject hcl.Range, summary, format string, args ...any) *hcl.Diagnostic {
	d := errorAt(subject, summary, format, args...)
	d.Severity = hcl.DiagWarning
	return d
}

func place(r hcl.Range) string { return fmt.Sprintf("%s line %d", r.Filename, r.Start.Line) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
