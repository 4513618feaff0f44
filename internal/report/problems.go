package report

import (
	"regexp"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

// An unreachableHost is one that several messages would report.
type unreachableHost struct {
	etcdform.HostFailure
	// failed are the blocks that needed the host.
	failed []string
}

// withUnreachableHostsOnce takes the hosts' errors out of the resources' errors and warnings, where they repeat.
func withUnreachableHostsOnce(result *etcdform.Result) (*etcdform.Result, []unreachableHost) {
	trimmed := *result
	trimmed.Resources = slices.Clone(result.Resources)
	var hosts []unreachableHost
	for _, h := range result.Unreachable {
		mentions := func(note etcdform.Note) bool { return strings.Contains(note.Text, h.Error) }
		count := 0
		for _, r := range trimmed.Resources {
			count += strings.Count(r.Error, h.Error)
			if slices.ContainsFunc(r.Notes, mentions) {
				count++
			}
		}
		if count < 2 {
			continue
		}
		d := unreachableHost{HostFailure: h}
		// What stands before the host's error on its line only says what needed the host.
		line := regexp.MustCompile(`(?m)^.*` + regexp.QuoteMeta(strings.ToValidUTF8(h.Error, "")) + `$\n?`)
		for i, r := range trimmed.Resources {
			if r.Status == etcdform.Failed && line.MatchString(r.Error) {
				d.failed = append(d.failed, r.Address)
				trimmed.Resources[i].Error = strings.TrimSpace(line.ReplaceAllString(r.Error, ""))
			}
		}
		if len(d.failed) == 0 {
			continue
		}
		for i, r := range trimmed.Resources {
			trimmed.Resources[i].Notes = slices.DeleteFunc(slices.Clone(r.Notes), mentions)
			trimmed.Resources[i].Error = strings.ReplaceAll(r.Error, h.Error, h.Host+" is unreachable")
		}
		hosts = append(hosts, d)
	}
	return &trimmed, hosts
}

// problems prints the warnings and the errors.
func (p Printer) problems(result *etcdform.Result) {
	result, hosts := withUnreachableHostsOnce(result)
	p.Warnings(result)
	for _, h := range hosts {
		p.Err.hanging(0, boldRed, "Error: ", bold, h.Host)
		p.Err.hanging(2, dim, "cause:   ", plain, strings.TrimPrefix(h.Error, h.Host+": "))
		blocks := h.failed
		if len(blocks) > foldTo && !p.Verbose {
			blocks = append(blocks[:foldTo:foldTo], number(len(blocks)-foldTo)+" more")
		}
		p.Err.hanging(2, dim, "affects: ", plain, strings.Join(blocks, ", "))
		p.Err.printf("\n")
	}
	p.failures(result)
}

// onceEach returns a function that shortens every mention of a host's error but the first.
func onceEach(hosts []etcdform.HostFailure) func(string) string {
	said := map[string]bool{}
	return func(text string) string {
		for _, h := range hosts {
			if said[h.Host] {
				text = strings.ReplaceAll(text, h.Error, h.Host+", as above")
			}
			said[h.Host] = said[h.Host] || strings.Contains(text, h.Error)
		}
		return text
	}
}

// namedOrphans is how many orphans are listed without --verbose.
const namedOrphans = 10

// Warnings prints the resources' warnings. The other reports include them.
func (p Printer) Warnings(result *etcdform.Result) {
	warned := slices.DeleteFunc(slices.Clone(result.Resources), func(r etcdform.Resource) bool {
		return len(notes(r, etcdform.Warning)) == 0
	})
	for _, s := range fold(warned, p.Verbose, resourceKind) {
		for _, warning := range notes(s.item, etcdform.Warning) {
			p.Err.warn(s.item.Address + ": " + warning)
		}
		p.Err.omitted(0, s.omitted)
	}
	for i, address := range result.Orphans {
		if i == namedOrphans && !p.Verbose {
			p.Err.omitted(0, len(result.Orphans)-i)
			break
		}
		p.Err.warn(address + " was applied, and is no longer in the files: apply --prune removes it")
	}
	if len(warned)+len(result.Orphans) > 0 {
		p.Err.printf("\n")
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
