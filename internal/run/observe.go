package run

import (
	"context"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/ctl"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/status"
)

// Status reports on every cluster. The warnings have no bearing on health.
func Status(ctx context.Context, files *config.Config, o Options) (clusters []status.Cluster, warnings []string, err error) {
	err = observe(ctx, files, o, func(r *run, noRecord error) error {
		if noRecord != nil {
			warnings = append(warnings, "status goes without the record, which plan and apply need: "+noRecord.Error())
		}
		clusters = parallel.Map(r.servers, func(s server) status.Cluster {
			report := s.resource.Status(ctx)
			// All of a cluster's backups are shown, targeted or not.
			for _, b := range files.Backups {
				if b.Cluster == s.declared.Address() {
					report.Backups = append(report.Backups, r.timers(b).Status(ctx)...)
				}
			}
			return report
		})
		if ctx.Err() != nil {
			return change.Interrupted.Errorf(change.Failed, "interrupted: %w", context.Cause(ctx))
		}
		return nil
	})
	return clusters, warnings, err
}

// Ctl runs etcdctl on the running members of one cluster, and returns its exit code.
func Ctl(ctx context.Context, files *config.Config, o Options, etcdctl ctl.Command) (code int, err error) {
	code = 1
	err = observe(ctx, files, o, func(r *run, _ error) error {
		s, err := r.chooseServer()
		if err != nil {
			return err
		}
		endpoints, err := s.resource.Endpoints(ctx)
		if err == nil {
			code, err = etcdctl.Run(ctx, endpoints)
		}
		return err
	})
	return code, err
}

// observe is Execute for an operation that makes no change, and so needs only the clusters.
func observe(ctx context.Context, files *config.Config, o Options, use func(r *run, noRecord error) error) error {
	r, err := open(files, o, Operation{factsOnly: true})
	if err != nil {
		return err
	}
	defer r.close()
	noRecord := r.tryRecord(ctx)
	if err := r.openHosts(); err != nil {
		return err
	}
	r.buildServers()
	return use(r, noRecord)
}
