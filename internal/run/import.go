package run

import (
	"context"
	"maps"
	"slices"

	"github.com/etcdform/etcdform/internal/adopt"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/host/ssh"
	"github.com/etcdform/etcdform/internal/spec"
)

// Import reads the declared and the given hosts, or else this machine. It takes no lock, and needs no record.
func Import(ctx context.Context, files *config.Config, o Options, given []*spec.Host, name string) (adopt.Result, []Unreachable, error) {
	all := *files
	all.Hosts = maps.Clone(files.Hosts)
	addresses := slices.Sorted(maps.Keys(files.Hosts))
	cache := new(ssh.Cache)
	for _, h := range given {
		var err error
		if h.HostName, err = lookUpHost(h, files.Options, cache); err != nil {
			return adopt.Result{}, nil, err
		}
		all.Hosts[h.Name] = h
		if !slices.ContainsFunc(addresses, func(other string) bool { return all.SameMachine(other, h.Name) }) {
			addresses = append(addresses, h.Name)
		}
	}
	if len(addresses) == 0 {
		addresses = []string{""}
	}
	r, err := open(&all, o, Operation{factsOnly: true})
	if err != nil {
		return adopt.Result{}, nil, err
	}
	defer r.close()
	if err := r.openHosts(); err != nil {
		return adopt.Result{}, nil, err
	}
	var hosts []*adopt.Host
	for _, address := range addresses {
		hosts = append(hosts, &adopt.Host{Site: r.hosts[address], Spec: all.Hosts[address], Declared: files.Hosts[address] != nil})
	}
	options := adopt.Options{Name: name, Cluster: o.Cluster, HasFiles: len(files.Options.Paths) > 0}
	for _, c := range files.Clusters {
		options.Declared = append(options.Declared, c.Spec.Name)
	}
	result, err := adopt.Import(ctx, hosts, options)
	ended := Outcome{Unreachable: r.unreachable()}
	return result, ended.Unreachable, ended.Blame(err)
}
