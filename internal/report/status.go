package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdform/etcdform"
)

const (
	// tableWidth is for a log, and for a terminal that is narrower.
	tableWidth = 80
	columnGap  = 2
	minName    = len("MEMBER")
)

// A column's first cell is its heading.
type column []string

func (c column) width() (w int) {
	for _, cell := range c {
		w = max(w, width(cell))
	}
	return w
}

// Status prints a table for each cluster.
func (p Printer) Status(result *etcdform.StatusResult) {
	if len(result.Clusters) == 0 {
		p.Out.printf("The configuration declares no members.\n")
	}
	once := onceEach(result.Unreachable)
	for i, cluster := range result.Clusters {
		if i > 0 {
			p.Out.printf("\n")
		}
		verdict := p.Out.paint(boldGreen, "healthy")
		if !cluster.Healthy {
			verdict = p.Out.paint(boldRed, "unhealthy")
		}
		p.Out.printf("Cluster %s: %s\n", p.Out.paint(bold, printable(cluster.Name)), verdict)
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
			p.Out.hanging(0, yellow, "! ", plain, once(problem))
		}
		p.authorities(cluster.Authorities)
		if cluster.Revoked > 0 {
			p.Out.printf("Revoked certificates: %d\n", cluster.Revoked)
		}
		p.certificates(cluster.Certificates, once)
		p.backups(cluster.Backups, once)
		p.stores(cluster.Stores)
	}
	p.trailingWarnings(result.Warnings)
}

func (p Printer) trailingWarnings(warnings []string) {
	for _, warning := range warnings {
		p.Out.printf("\n")
		p.Out.hanging(0, yellow, "Warning: ", plain, warning)
	}
}

// table prints a blank line and the columns, unless they hold only their headings.
func (p Printer) table(columns []column) {
	if len(columns[0]) == 1 {
		return
	}
	p.Out.printf("\n")
	for row := range columns[0] {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = c[row]
			if i < len(columns)-1 {
				cells[i] = pad(c[row], c.width()+columnGap)
			}
			cells[i] = p.Out.paint(cellStyle(c[0], c[row], row), cells[i])
		}
		p.Out.printf("%s\n", strings.Join(cells, ""))
	}
}

func columnsOf[Row any](rows []Row, headings []string, cells func(Row) []string) []column {
	columns := make([]column, len(headings))
	for i, heading := range headings {
		columns[i] = column{heading}
	}
	for _, row := range rows {
		for i, cell := range cells(row) {
			columns[i] = append(columns[i], printable(cmp.Or(cell, "-")))
		}
	}
	return columns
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

// healthColumns gives up the host, and then the ends of names, to fit the width.
func (p Printer) healthColumns(members []etcdform.Member) []column {
	columns := columnsOf(members, []string{"MEMBER", "HOST", "VERSION", "ROLE", "HEALTH", "ALARMS", "DB SIZE", "CERT UNTIL"}, healthCells)
	if p.Verbose || p.excess(columns) <= 0 {
		return columns
	}
	columns = slices.Delete(columns, 1, 2)
	room := max(columns[0].width()-p.excess(columns), minName)
	for i, name := range columns[0] {
		columns[0][i] = cut(name, room)
	}
	return columns
}

func (p Printer) excess(columns []column) int {
	total := -columnGap
	for _, c := range columns {
		total += c.width() + columnGap
	}
	return total - max(p.Out.Columns, tableWidth)
}

func cellStyle(heading, cell string, row int) style {
	switch {
	case row == 0 || cell == "-":
		return dim
	case heading == "HEALTH" && cell == string(etcdform.Healthy):
		return green
	case heading == "HEALTH" || heading == "ALARMS":
		return red
	}
	return plain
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
			p.Out.hanging(0, yellow, "! ", plain, once(c.Detail))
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
			newest = "the newest is " + backupAge(time.Duration(*b.AgeSeconds)*time.Second) + " old"
		}
		p.Out.wrapf(2, "Backup %s of %s: %s", printable(b.Name), printable(b.Member), newest)
		if b.Detail != "" {
			p.Out.hanging(0, yellow, "! ", plain, once(b.Detail))
		}
	}
}

func backupAge(age time.Duration) string {
	switch {
	case age < 2*time.Minute:
		return fmt.Sprintf("%d s", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%d min", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h", age/time.Hour)
	}
	return fmt.Sprintf("%d days", age/(24*time.Hour))
}
