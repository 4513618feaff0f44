package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
)

const (
	day = 24 * time.Hour
	// A rotation has to reach every client, so a CA's expiry is reported earlier than a certificate's.
	certificateNotice, authorityNotice = 30 * day, 180 * day
	urgent                             = 7 * day
	// backupNotice is the age of a stale backup in a store without an interval.
	backupNotice = 2 * day
)

func span(d time.Duration) string {
	d = d.Abs()
	if d >= 2*day {
		return fmt.Sprint(int(d/day), " days")
	}
	return d.Round(time.Second).String()
}

func (f facts) ending(code status.FindingCode, subject, what string, expiry time.Time, urgent time.Duration) status.Finding {
	left := expiry.Sub(f.now)
	finding := status.Finding{
		Code: code, Severity: severity(left < urgent), Subject: subject, Summary: what + " expires soon", Command: hint.Apply,
		Evidence: fmt.Sprintf("it is valid for %s more, until %s", span(left), expiry.UTC().Format(time.DateTime+" MST")),
	}
	if left <= 0 {
		finding.Summary, finding.Evidence = what+" has expired", "it was valid until "+expiry.UTC().Format(time.DateTime+" MST")
	}
	return finding
}

// certificate judges a certificate that apply renews from renewBefore on. renewBefore is zero if etcdform did not issue it.
func (f facts) certificate(subject, what string, expiry time.Time, renewBefore time.Duration) []status.Finding {
	left := expiry.Sub(f.now)
	finding := f.ending(status.CertificateExpiring, subject, what, expiry, min(urgent, cmp.Or(renewBefore/4, urgent)))
	switch {
	case expiry.IsZero() || left >= max(renewBefore, certificateNotice):
		return nil
	case renewBefore == 0:
		finding.Advice, finding.Command = "Replace its files on the host, since etcdform did not issue it. etcd needs no restart.", f.again()
	case left >= renewBefore && f.Watching:
		return nil
	case left >= renewBefore:
		finding.Advice = fmt.Sprintf("apply renews it only in its last %s. Raise validity in the files, unless watch runs.", span(renewBefore))
	}
	return []status.Finding{finding}
}

func certificates(f facts) (found []status.Finding) {
	for _, m := range f.Status.Members {
		var renewBefore time.Duration
		brought := slices.ContainsFunc(f.members, func(facts *memberFacts) bool { return facts.name == m.Name && bringsCertificates(facts.declared) })
		if c := f.Server.Cluster; c != nil && !brought {
			renewBefore = c.Spec.TLS.RenewBefore
		}
		found = append(found, f.certificate(m.Name, "the certificate of member "+m.Name, m.CertificateExpiry, renewBefore)...)
	}
	for _, c := range f.Status.Certificates {
		if c.Expiry.IsZero() {
			found = append(found, status.Finding{
				Code: status.CertificateMissing, Severity: status.Warning, Subject: c.Address, Summary: "the certificate " + c.Address + " could not be read",
				Evidence: c.Detail, Command: hint.Apply,
			})
		}
		declared := f.Certificates[slices.IndexFunc(f.Certificates, func(d *config.Certificate) bool { return d.Address == c.Address })]
		found = append(found, f.certificate(c.Address, "the certificate "+c.Address, c.Expiry, declared.Request.RenewBefore)...)
	}
	return found
}

func bringsCertificates(declared flags.Settings) bool {
	return slices.ContainsFunc(spec.Sides[:], func(side spec.Side) bool { return side.BroughtBy(declared) })
}

func authorities(f facts) (found []status.Finding) {
	for _, ca := range f.Status.Authorities {
		replaced := slices.ContainsFunc(f.Status.Authorities, func(other status.Authority) bool { return other.Generation > ca.Generation })
		if ca.Expiry.Sub(f.now) >= authorityNotice || replaced {
			continue
		}
		finding := f.ending(status.CAExpiring, ca.Side+" CA", "the CA for "+ca.Side+"s", ca.Expiry, certificateNotice)
		finding.Advice = fmt.Sprintf("Set ca_generation = %d in the tls block, which rotates both CAs. "+
			"If that block names CAs of your own, name the new ones there.", ca.Generation+1)
		found = append(found, finding)
	}
	return found
}
