package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform"
)

// A highlight is a change that a reviewer must not miss.
type highlight struct {
	address string
	change  etcdform.Change
}

// highlights opens a plan with the steps that disrupt, and those that cannot be undone.
func (p Printer) highlights(result *etcdform.Result) {
	var disruptive, irreversible []highlight
	for _, r := range result.Resources {
		for _, c := range r.Changes {
			if c.Disruption > 0 {
				disruptive = append(disruptive, highlight{r.Address, c})
			}
			if c.Irreversible {
				irreversible = append(irreversible, highlight{r.Address, c})
			}
		}
	}
	slices.SortStableFunc(disruptive, func(a, b highlight) int { return a.change.Disruption - b.change.Disruption })
	if len(disruptive) > 0 {
		p.Out.printf("%s\n", p.Out.paint(boldYellow, count(len(disruptive), "disruptive step")+":"))
		for _, h := range disruptive {
			// The reason and the quorum's margin follow with the diff.
			action, _, _ := strings.Cut(h.change.Summary, ": ")
			p.highlight(fmt.Sprintf("%d. ", h.change.Disruption), action, h.address)
		}
		p.Out.printf("\n")
	}
	if len(irreversible) > 0 {
		p.Out.printf("%s\n", p.Out.paint(boldRed, count(len(irreversible), "change")+" that cannot be undone:"))
		for _, s := range fold(irreversible, p.Verbose, func(h highlight) string { return changeKind(h.change) }) {
			p.highlight("! ", s.item.change.Summary, s.item.address)
			p.Out.omitted(2, s.omitted)
		}
		p.Out.printf("\n")
	}
}

func (p Printer) highlight(mark, action, address string) {
	p.Out.wrapf(2+len(mark), "  %s%s  %s", mark, printable(action), p.Out.paint(dim, printable(address)))
}
