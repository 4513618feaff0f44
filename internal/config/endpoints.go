package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/resources"
)

// Endpoints returns the ways to the running members of one cluster. name is a
// cluster's or any of its services', and may be empty where there is only one.
func (r *Run) Endpoints(ctx context.Context, name string) ([]etcd.Endpoint, error) {
	s, err := r.chooseServer(name)
	if err != nil {
		return nil, err
	}
	return r.routeTo(s).Endpoints(ctx)
}

func (r *Run) routeTo(s server) resources.HostRoute {
	if s.cluster != nil {
		return r.clusters[s.cluster.Address]
	}
	return serviceRoute(s.resource.(*resources.Services).Members)
}

func (r *Run) chooseServer(name string) (server, error) {
	var names []string
	var chosen []server
	for _, s := range r.servers {
		names = append(names, s.name())
		if name == "" || s.named(name) {
			chosen = append(chosen, s)
		}
	}
	switch {
	case len(names) == 0:
		return server{}, errors.New("the files declare no cluster and no service")
	case len(chosen) == 0:
		return server{}, fmt.Errorf("--cluster %s: the files have only %s", name, strings.Join(names, ", "))
	case len(chosen) > 1:
		return server{}, fmt.Errorf("the files have several clusters (%s): choose one with --cluster and its name or address", strings.Join(names, ", "))
	}
	return chosen[0], nil
}

// serviceRoute leads to services that form one cluster.
type serviceRoute []*resources.Service

func (services serviceRoute) Placements(ctx context.Context) ([]resources.Placement, error) {
	placements := make([]resources.Placement, len(services))
	var all sync.WaitGroup
	for i, s := range services {
		all.Go(func() {
			p := &placements[i]
			p.Label = s.Spec.Name + " on " + s.Spec.Machine.Name()
			m, err := member.Observe(ctx, s.Spec)
			if p.Unreachable = err; err != nil {
				return
			}
			if p.Member = m; m.State.Running {
				p.Client = m.Access(ctx, m.Actual).Client
			}
		})
	}
	all.Wait()
	return placements, nil
}

func (services serviceRoute) Endpoints(ctx context.Context) (endpoints []etcd.Endpoint, err error) {
	placements, err := services.Placements(ctx)
	for _, p := range placements {
		if err = errors.Join(err, p.Unreachable); p.Runs() {
			endpoints = append(endpoints, p.Client)
		}
	}
	if len(endpoints) == 0 {
		return nil, cmp.Or(err, errors.New("no member runs: apply starts them, and status says more"))
	}
	return endpoints, nil
}
