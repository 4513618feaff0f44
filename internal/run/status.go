package run

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/doctor"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/status"
)

// A Report is the state of every cluster, as a status.Cluster or a doctor.Checkup.
type Report[Cluster any] struct {
	Clusters []Cluster
	// Warnings have no bearing on health.
	Warnings    []string
	Unreachable []Unreachable
}

// Status observes every cluster.
func Status(ctx context.Context, files *config.Config, o Options) (Report[status.Cluster], error) {
	return report(ctx, files, o, "status", func(r *run, s server) status.Cluster { return r.status(ctx, s) })
}

// Doctor checks every cluster. options gives those for the cluster at an address.
func Doctor(ctx context.Context, files *config.Config, o Options, options func(address string) doctor.Options) (Report[doctor.Checkup], error) {
	return report(ctx, files, o, "doctor", func(r *run, s server) doctor.Checkup {
		patient := doctor.Cluster{Server: s.declared, OneOfSeveral: len(files.Clusters)+len(config.GroupServices(files.Services)) > 1}
		patient.Certificates = slices.DeleteFunc(slices.Clone(files.Certificates), func(c *config.Certificate) bool { return c.Cluster != s.declared.Address() })
		patient.Stores = slices.DeleteFunc(slices.Clone(files.Stores), func(c *config.Store) bool { return c.Cluster != s.declared.Address() })
		patient.Status = r.status(ctx, s)
		// The status has any error too.
		if s.cluster != nil {
			patient.Placements, _ = s.cluster.Latest(ctx)
		} else {
			patient.Placements, _ = s.resource.Placements(ctx)
		}
		return doctor.Check(ctx, patient, options(s.declared.Address()))
	})
}

func report[Cluster any](ctx context.Context, files *config.Config, o Options, command string, of func(*run, server) Cluster) (all Report[Cluster], err error) {
	err = observe(ctx, files, o, func(r *run, noRecord error) error {
		if noRecord != nil {
			all.Warnings = append(all.Warnings, command+" goes without the record, which plan and apply need: "+noRecord.Error())
		}
		for _, address := range files.StoresLeftOut {
			all.Warnings = append(all.Warnings, command+" goes without "+address+", which cannot be evaluated, as when a variable has no value")
		}
		servers, err := r.namedServers()
		if err != nil {
			return err
		}
		all.Clusters = parallel.Map(servers, func(s server) Cluster { return of(r, s) })
		all.Unreachable = r.unreachable()
		return interrupted(ctx)
	})
	return all, err
}

func (r *run) status(ctx context.Context, s server) status.Cluster {
	stores, certificates := r.observeStores(ctx, s), r.observeCertificates(ctx, s.declared.Address())
	report := s.resource.Status(ctx)
	report.Certificates, report.Stores = certificates(), stores()
	// All of a cluster's backups are shown, targeted or not.
	for _, b := range r.files.Backups {
		if b.Cluster == s.declared.Address() {
			report.Backups = append(report.Backups, r.timers(b).Status(ctx)...)
		}
	}
	return report
}
