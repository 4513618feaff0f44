package run

import (
	"context"
	"os"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/ctl"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/scratch"
)

// Ctl runs etcdctl on the running members of one cluster, and returns its exit code.
func Ctl(ctx context.Context, files *config.Config, o Options, etcdctl ctl.Command) (code int, err error) {
	code = 1
	err = observe(ctx, files, o, func(r *run, _ error) error {
		s, err := r.chooseServer()
		if err != nil {
			return err
		}
		endpoints, err := s.resource.Endpoints(ctx)
		if err != nil {
			return etcdctl.WithoutMembers(err)
		}
		code, err = etcdctl.Run(ctx, endpoints)
		return err
	})
	return code, err
}

// Connected calls use with the running members of one cluster, and keeps the ways to them open meanwhile.
func Connected(ctx context.Context, files *config.Config, o Options, use func([]etcd.Endpoint) error) (unreachable []Unreachable, err error) {
	err = observe(ctx, files, o, func(r *run, _ error) error {
		defer func() { unreachable = r.unreachable() }()
		s, err := r.chooseServer()
		if err != nil {
			return err
		}
		endpoints, err := s.resource.Endpoints(ctx)
		if err != nil {
			return err
		}
		return use(endpoints)
	})
	return unreachable, err
}

// observe is Execute for an operation that makes no change, and so needs only the clusters.
func observe(ctx context.Context, files *config.Config, o Options, use func(r *run, noRecord error) error) error {
	r, err := open(files, o, Operation{factsOnly: true})
	if err != nil {
		return err
	}
	defer r.close()
	scratch.Sweep(os.TempDir())
	noRecord := r.tryRecord(ctx)
	if err := r.openHosts(); err != nil {
		return err
	}
	r.buildServers()
	return use(r, noRecord)
}
