package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	switch {
	case err != nil:
		return nil, err
	case s.cluster != nil:
		return r.clusters[s.cluster.Address].Endpoints(ctx)
	}
	return serviceEndpoints(ctx, s.resource.(*resources.Services).Members)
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

func serviceEndpoints(ctx context.Context, services []*resources.Service) ([]etcd.Endpoint, error) {
	endpoints, errs := make([]etcd.Endpoint, len(services)), make([]error, len(services))
	var all sync.WaitGroup
	for i, s := range services {
		all.Go(func() {
			var m *member.Member
			if m, errs[i] = member.Observe(ctx, s.Spec); errs[i] == nil && m.State.Running {
				endpoints[i] = m.Access(ctx, m.Actual).Client
			}
		})
	}
	all.Wait()
	if endpoints = slices.DeleteFunc(endpoints, func(e etcd.Endpoint) bool { return e.URL == "" }); len(endpoints) == 0 {
		return nil, cmp.Or(errors.Join(errs...), errors.New("no member runs: apply starts them, and status says more"))
	}
	return endpoints, nil
}
