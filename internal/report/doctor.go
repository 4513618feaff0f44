package report

import (
	"slices"

	"github.com/etcdform/etcdform"
)

// Doctor prints each cluster's findings.
func (p Printer) Doctor(result *etcdform.DoctorResult) {
	once := onceEach(result.Unreachable)
	eachCluster(p.Out, result.Clusters, result.Warnings, func(name string) {
		findings := slices.DeleteFunc(slices.Clone(result.Findings), func(f etcdform.Finding) bool { return f.Cluster != name })
		p.Out.wrapf(2, "Cluster %s: %s", p.Out.paint(bold, printable(name)), p.countFindings(findings))
		for _, f := range findings {
			f.Evidence = once(f.Evidence)
			p.finding(f)
		}
	})
}

func (p Printer) finding(f etcdform.Finding) {
	label, labelStyle := "Warning: ", boldYellow
	if f.Severity == etcdform.SeverityError {
		label, labelStyle = "Error: ", boldRed
	}
	p.Out.printf("\n")
	p.Out.hanging(0, labelStyle, label, bold, f.Summary+" ("+f.Code+")")
	p.Out.hanging(2, dim, "Evidence: ", plain, f.Evidence)
	if f.Advice != "" {
		p.Out.hanging(2, dim, "First:    ", plain, f.Advice)
	}
	// A command is not wrapped, so that it can be pasted.
	p.Out.printf("  %s\n    %s\n", p.Out.paint(dim, "Next:"), printable(f.Command))
}

func (p Printer) countFindings(findings []etcdform.Finding) string {
	warnings := len(slices.DeleteFunc(slices.Clone(findings), func(f etcdform.Finding) bool { return f.Severity == etcdform.SeverityError }))
	switch errors := len(findings) - warnings; {
	case len(findings) == 0:
		return p.Out.paint(boldGreen, "no findings")
	case errors == 0:
		return p.Out.paint(boldYellow, count(warnings, "warning"))
	case warnings == 0:
		return p.Out.paint(boldRed, count(errors, "error"))
	default:
		return p.Out.paint(boldRed, count(errors, "error")) + ", " + count(warnings, "warning")
	}
}
