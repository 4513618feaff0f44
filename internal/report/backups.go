package report

import (
	"fmt"
	"time"

	"github.com/etcdform/etcdform"
)

func (p Printer) backups(backups []etcdform.Backup) {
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
			p.Out.hanging(0, yellow, "! ", plain, b.Detail)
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
