package report

import (
	"slices"

	"github.com/etcdform/etcdform"
)

func notes(r etcdform.Resource, kind etcdform.NoteKind) (texts []string) {
	for _, note := range r.Notes {
		if note.Kind == kind {
			texts = append(texts, note.Text)
		}
	}
	return texts
}

// Warnings prints the resources' warnings. The other reports include them.
func (p Printer) Warnings(result *etcdform.Result) {
	warned := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool {
		return len(notes(r, etcdform.Warning)) == 0
	})
	for _, s := range fold(warned, p.Verbose, resourceKind) {
		for _, warning := range notes(s.item, etcdform.Warning) {
			p.Err.hanging(0, boldYellow, "Warning: ", plain, s.item.Address+": "+warning)
		}
		p.Err.omitted(0, s.omitted)
	}
	p.orphans(result.Orphans)
	if len(warned)+len(result.Orphans) > 0 {
		p.Err.printf("\n")
	}
}

// namedOrphans is how many are listed without --verbose.
const namedOrphans = 10

func (p Printer) orphans(addresses []string) {
	for i, address := range addresses {
		if i == namedOrphans && !p.Verbose {
			p.Err.omitted(0, len(addresses)-i)
			return
		}
		p.Err.hanging(0, boldYellow, "Warning: ", plain, address+" was applied, and is no longer in the files: apply --prune removes it")
	}
}

func (p Printer) failures(result *etcdform.Result) {
	failed := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool { return r.Error == "" })
	for _, s := range fold(failed, p.Verbose, resourceKind) {
		r := s.item
		if r.Status == etcdform.Ignored {
			p.Err.hanging(0, boldYellow, "Ignored failure: ", bold, r.Address)
		} else {
			p.Err.hanging(0, boldRed, "Error: ", bold, r.Address)
		}
		if r.Host != "" {
			p.Err.hanging(2, dim, "host:    ", plain, r.Host)
		}
		if r.Action != "" {
			p.Err.hanging(2, dim, "action:  ", plain, r.Action)
		}
		p.Err.hanging(2, dim, "cause:   ", plain, r.Error)
		p.Err.omitted(0, s.omitted)
		p.Err.printf("\n")
	}
}
