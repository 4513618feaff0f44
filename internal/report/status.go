package report

import (
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform"
)

// Status prints a table for each cluster.
func (p Printer) Status(result *etcdform.StatusResult) {
	once := onceEach(result.Unreachable)
	eachCluster(p.Out, result.Clusters, result.Warnings, func(cluster etcdform.Cluster) {
		p.health(cluster, once)
		p.authorities(cluster.Authorities)
		if cluster.Revoked > 0 {
			p.Out.printf("Revoked certificates: %d\n", cluster.Revoked)
		}
		p.certificates(cluster.Certificates, once)
		p.backups(cluster.Backups, once)
		p.stores(cluster.Stores)
	})
}

// eachCluster shows the clusters with a blank line between them, and then the warnings.
func eachCluster[Cluster any](out Stream, clusters []Cluster, warnings []string, show func(Cluster)) {
	if len(clusters) == 0 {
		out.printf("The configuration declares no members.\n")
	}
	for i, cluster := range clusters {
		if i > 0 {
			out.printf("\n")
		}
		show(cluster)
	}
	for _, warning := range warnings {
		out.printf("\n")
		out.warn(warning)
	}
}

func (p Printer) health(cluster etcdform.Cluster, once func(string) string) {
	verdict := p.Out.paint(boldGreen, "healthy")
	if !cluster.Healthy {
		verdict = p.Out.paint(boldRed, "unhealthy")
	}
	p.Out.wrapf(2, "Cluster %s: %s", p.Out.paint(bold, printable(cluster.Name)), verdict)
	p.table(p.healthColumns(cluster.Members))
	if p.Verbose {
		p.table(columnsOf(cluster.Members, []string{"MEMBER", "ID", "ENDPOINT"}, func(m etcdform.Member) []string {
			return []string{m.Name, m.ID, m.Endpoint}
		}))
	}

	problems := slices.Concat(cluster.Problems, cluster.Notes)
	for _, m := range cluster.Members {
		if m.Detail != "" {
			problems = append(problems, m.Name+": "+m.Detail)
		}
	}
	if len(problems) > 0 {
		p.Out.printf("\n")
	}
	for _, problem := range problems {
		p.Out.problem(once(problem))
	}
}

func healthCells(m etcdform.Member) []string {
	var dbSize, expiry string
	if m.DBSize > 0 {
		dbSize = size(m.DBSize)
	}
	if m.CertificateExpiry != nil {
		expiry = m.CertificateExpiry.Format(time.DateOnly)
	}
	return []string{m.Name, m.Host, m.Version, string(m.Role), string(m.Health), strings.Join(m.Alarms, ","), dbSize, expiry}
}

// healthColumns leaves out the host if the table would be too wide.
func (p Printer) healthColumns(members []etcdform.Member) []column {
	columns := columnsOf(members, []string{"MEMBER", "HOST", "VERSION", "ROLE", "HEALTH", "ALARMS", "DB SIZE", "CERT UNTIL"}, healthCells)
	if p.Verbose || p.excess(columns) <= 0 {
		return columns
	}
	return slices.Delete(columns, 1, 2)
}

func (p Printer) authorities(authorities []etcdform.Authority) {
	if len(authorities) > 0 {
		p.Out.printf("\n")
	}
	for _, ca := range authorities {
		p.Out.wrapf(2, "CA for %ss, generation %d: %s", ca.Side, ca.Generation, validUntil(ca.Expiry))
	}
}

func validUntil(expiry time.Time) string {
	if time.Now().After(expiry) {
		return "was valid until " + expiry.Format(time.DateOnly)
	}
	return "valid until " + expiry.Format(time.DateOnly)
}

func (p Printer) certificates(certificates []etcdform.Certificate, once func(string) string) {
	if len(certificates) > 0 {
		p.Out.printf("\n")
	}
	for _, c := range certificates {
		expiry := "its expiry is not known"
		if c.Expiry != nil {
			expiry = validUntil(*c.Expiry)
		}
		p.Out.wrapf(2, "%s on %s: %s", printable(c.Address), printable(c.Host), expiry)
		if c.Detail != "" {
			p.Out.problem(once(c.Detail))
		}
	}
}

func (p Printer) backups(backups []etcdform.Backup, once func(string) string) {
	if len(backups) > 0 {
		p.Out.printf("\n")
	}
	for _, b := range backups {
		newest := "no snapshot found"
		if b.Detail != "" {
			// The host may be unreachable.
			newest = "no snapshot is known"
		}
		if b.AgeSeconds != nil {
			newest = "the newest is " + formatAge(time.Duration(*b.AgeSeconds)*time.Second) + " old"
		}
		p.Out.wrapf(2, "Backup %s of %s: %s", printable(b.Name), printable(b.Member), newest)
		if b.Detail != "" {
			p.Out.problem(once(b.Detail))
		}
	}
}

func (p Printer) stores(stores []etcdform.Store) {
	if len(stores) > 0 {
		p.Out.printf("\n")
	}
	for _, s := range stores {
		newest := "the age of its newest proven backup is unknown"
		if s.AgeSeconds != nil {
			newest = "the newest proven backup is " + formatAge(time.Duration(*s.AgeSeconds)*time.Second) + " old"
		}
		p.Out.wrapf(2, "Store %s: %s", printable(s.Name), newest)
		if s.Detail != "" {
			p.Out.problem(s.Detail)
		}
	}
}
