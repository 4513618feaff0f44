package etcdform

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/doctor"
	"github.com/etcdform/etcdform/internal/run"
)

// DoctorOptions narrow [Config.Doctor].
type DoctorOptions struct {
	// Targets are the addresses to check. None means all.
	Targets []string
	// Cluster is the name or address of the one cluster to check. Empty means all.
	Cluster string
	// Duration is how long etcd's metrics are measured. Zero means five seconds.
	Duration time.Duration

	_ struct{}
}

// DoctorResult is what is wrong with the clusters.
type DoctorResult struct {
	Format int `json:"format"`
	// Clusters are the names of those that were checked.
	Clusters []string `json:"clusters"`
	// Findings has each cluster's errors before its warnings.
	Findings []Finding `json:"findings"`
	// Warnings, Unreachable, Error and Code are as in [StatusResult].
	Warnings    []string      `json:"warnings,omitempty"`
	Unreachable []HostFailure `json:"unreachable,omitempty"`
	Error       string        `json:"error,omitempty"`
	Code        string        `json:"code,omitempty"`
}

// Finding is one thing that is wrong.
type Finding struct {
	// Code is a stable word, such as "near_quota".
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Cluster  string   `json:"cluster"`
	// Subject is the member, the block or the CA that it is about, and empty for the whole cluster.
	Subject  string `json:"subject"`
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	// Advice is what to do before Command, if anything.
	Advice  string `json:"advice,omitempty"`
	Command string `json:"command"`
}

// Severity is how urgent a finding is.
type Severity string

// The severities.
const (
	// SeverityError has done harm, or is about to.
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// HasErrors reports whether the check failed, or has a finding with [SeverityError].
func (r *DoctorResult) HasErrors() bool {
	return r.Error != "" || slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == SeverityError })
}

// Doctor checks the clusters for what [Config.Status] does not show, such as a slow disk or a member with other keys. It
// takes no lock, and changes no key and no host. A finding is not an error. The result is never nil.
func (c *Config) Doctor(ctx context.Context, o DoctorOptions) (*DoctorResult, error) {
	result := &DoctorResult{Format: Format, Clusters: []string{}, Findings: []Finding{}}
	var report run.Report[doctor.Checkup]
	err := change.Refuse("the duration must not be negative")
	if o.Duration >= 0 {
		report, err = run.Doctor(ctx, c.loaded, c.clusterOptions(ClusterOptions{Cluster: o.Cluster, Targets: o.Targets}), func(string) doctor.Options {
			return doctor.Options{Duration: cmp.Or(o.Duration, 5*time.Second)}
		})
	}
	if err = c.secrets.error(err); err != nil {
		result.Error, result.Code = err.Error(), ErrorCode(err)
		return result, err
	}
	result.Warnings, result.Unreachable = c.secrets.texts(report.Warnings), c.secrets.hosts(report.Unreachable)
	for _, checkup := range report.Clusters {
		name := c.secrets.Text(checkup.Status.Name)
		result.Clusters = append(result.Clusters, name)
		for _, f := range checkup.Findings {
			f = f.Hidden(c.secrets.Text)
			result.Findings = append(result.Findings, Finding{
				Code: string(f.Code), Severity: Severity(f.Severity), Cluster: name, Subject: f.Subject,
				Summary: f.Summary, Evidence: f.Evidence, Advice: f.Advice, Command: f.Command,
			})
		}
	}
	return result, nil
}
