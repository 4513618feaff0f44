package report

import (
	"strings"

	"github.com/etcdform/etcdform"
)

// Imported prints what import has written to file, and the next commands. command spells one of them.
func (p Printer) Imported(result *etcdform.ImportResult, file string, command func(name string) []string) {
	for _, c := range result.Clusters {
		tls := "no TLS"
		if c.IssuesCertificates {
			tls = "TLS, with the CA's key"
		} else if c.TLS {
			tls = "TLS, with the members' own files"
		}
		p.Out.wrapf(2, "Cluster %s (%s): etcd %s, %s", p.Out.paint(bold, printable(c.Name)), c.ID, c.Version, tls)
		for _, m := range c.Members {
			p.Out.wrapf(4, "  %s on %s, run by %s", printable(m.Name), printable(m.Host), printable(m.Owner))
		}
	}
	p.Out.printf("\nWrote %s, and changed nothing on the hosts. Read it. Next:\n\n", printable(file))
	for _, name := range result.Variables {
		p.Out.printf("  %s  # a secret that the file needs\n", p.Out.paint(cyan, "export ETCDFORM_VAR_"+name+"=..."))
	}
	p.Out.printf("  %s   # lists what a takeover changes\n", p.Out.paint(cyan, printable(strings.Join(command("plan"), " "))))
	p.Out.printf("  %s  # takes over one member at a time\n", p.Out.paint(cyan, printable(strings.Join(command("apply"), " "))))
}

// ImportWarnings prints those of an import.
func (p Printer) ImportWarnings(result *etcdform.ImportResult) {
	for _, warning := range result.Warnings {
		p.Err.hanging(0, boldYellow, "Warning: ", plain, warning)
	}
}
