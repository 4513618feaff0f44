package report

import (
	"slices"

	"github.com/etcdform/etcdform"
)

// Doctor prints each cluster's findings.
func (p Printer) Doctor(result *etcdform.DoctorResult) {
	if len(result.Clusters) == 0 {
		p.Out.printf("The configuration declares no members.\n")
	}
	once := onceEach(result.Unreachable)
	for i, name := range result.Clusters {
		if i > 0 {
			p.Out.printf("\n")
		}
		findings := slices.DeleteFunc(slices.Clone(result.Findings), func(f etcdform.Finding) bool { return f.Cluster != name })
		p.Out.printf("Cluster %s: %s\n", p.Out.paint(bold, printable(name)), p.countFindings(findings))
		for _, f := range findings {
			lead, leadStyle := "Warning: ", boldYellow
			if f.Severity == etcdform.SeverityError {
				lead, leadStyle = "Error: ", boldRed
			}
			p.Out.printf("\n")
			p.Out.hanging(0, leadStyle, lead, bold, f.Summary+" ("+f.Code+")")
			p.Out.hanging(2, dim, "Evidence: ", plain, once(f.Evidence))
			if f.Advice != "" {
				p.Out.hanging(2, dim, "First:    ", plain, f.Advice)
			}
			// A command is not wrapped, so that it can be pasted.
			p.Out.printf("  %s\n    %s\n", p.Out.paint(dim, "Next:"), printable(f.Command))
		}
	}
	p.trailingWarnings(result.Warnings)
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
