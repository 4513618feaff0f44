package report

import (
	"github.com/etcdform/etcdform"
)

// Imported prints what import has written to file, and the next commands.
func (p Printer) Imported(result *etcdform.ImportResult, file, plan, apply string) {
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
	p.Out.printf("\n")
	p.Out.wrapf(0, "Wrote %s, and changed nothing on the hosts. Read it. Next:", printable(file))
	var next []nextCommand
	for _, name := range result.Variables {
		next = append(next, nextCommand{"export ETCDFORM_VAR_" + name + "=...", "a secret that the file needs"})
	}
	p.nextCommands(append(next, nextCommand{plan, "lists what a takeover changes"}, nextCommand{apply, "takes over one member at a time"}))
}

// Initialized prints that init has written file, and the next commands.
func (p Printer) Initialized(file, plan, apply, status string) {
	p.Out.printf("Wrote %s. Next:\n", file)
	p.nextCommands([]nextCommand{{plan, "shows what would change"}, {apply, "creates the cluster"}, {status, "shows its health"}})
}

type nextCommand struct{ line, purpose string }

// nextCommands prints each purpose as a comment: beside its command, or above it if any would not fit.
func (p Printer) nextCommands(commands []nextCommand) {
	var lineWidth, purposeWidth int
	for _, c := range commands {
		lineWidth, purposeWidth = max(lineWidth, width(printable(c.line))), max(purposeWidth, width(c.purpose))
	}
	p.Out.printf("\n")
	for _, c := range commands {
		if p.Out.fits(len("  ") + lineWidth + len("  # ") + purposeWidth) {
			p.Out.printf("  %s  # %s\n", p.Out.paint(cyan, pad(printable(c.line), lineWidth)), c.purpose)
		} else {
			p.Out.printf("  # %s\n", c.purpose)
			p.Out.command(c.line)
		}
	}
}
