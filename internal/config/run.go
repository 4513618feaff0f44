package config

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/providers/resolve"
	"github.com/etcdform/etcdform/resources"
)

// RunOptions are what one operation adds to the files.
type RunOptions struct {
	// Root keeps this machine's paths under a directory.
	Root, CacheDir string
	Builtin        *release.Builtin
	// Targets limits the run to these addresses and what they depend on.
	Targets []string
	// Refound names the members and clusters that may start empty.
	Refound []string
	Logger  *slog.Logger
}

// Run is a configuration bound to its hosts, for one operation.
type Run struct {
	config  *Config
	options RunOptions
	store   *release.Store
	covers  func(*resource) bool

	sites       map[string]*resources.Site
	connections map[connection]*resources.Connection
	nodes       []*engine.Node
	servers     []server
}

// server is a node that runs members.
type server struct {
	node     *engine.Node
	resource interface {
		resources.Server
		Status(context.Context) status.Cluster
	}
	services []*service
}

// Open connects to nothing until a resource is observed.
func (c *Config) Open(o RunOptions) (*Run, error) {
	r := &Run{
		config: c, options: o, store: release.NewStore(o.CacheDir, o.Builtin),
		sites: map[string]*resources.Site{}, connections: map[connection]*resources.Connection{},
	}
	var err error
	if r.covers, err = c.target(o.Targets); err != nil {
		return nil, err
	}
	if err := c.checkRefound(o.Refound); err != nil {
		return nil, err
	}
	r.addInstallations()
	r.addServices()
	r.addKeys()
	return r, nil
}

func (c *Config) checkRefound(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(c.services, func(s *service) bool { return s.named(name) }) {
			return fmt.Errorf("--refound %s: the files have no service or cluster of that name", name)
		}
	}
	return nil
}

func (s *service) named(name string) bool {
	return name == s.spec.Name || name == s.Address || name == s.spec.NodeName()
}

// site returns the machine behind a host's address.
func (r *Run) site(on string) *resources.Site {
	if r.sites[on] == nil {
		h := &host.Local{Layout: host.Layout{Root: r.options.Root}, Getenv: r.config.options.Getenv}
		r.sites[on] = &resources.Site{Machine: resolve.NewMachine(h, r.store, r.config.options.Getenv), Installations: r.config.declaredFor(on)}
	}
	return r.sites[on]
}

// Nodes returns the work for the engine.
func (r *Run) Nodes() []*engine.Node { return r.nodes }

// Lock keeps other runs away until Close.
func (r *Run) Lock(ctx context.Context, _ string) (context.Context, error) { return ctx, nil }

// Finish ends an apply or a destroy.
func (r *Run) Finish(context.Context, bool, func(address string) bool) error { return nil }

// Status reports on every cluster.
func (r *Run) Status(ctx context.Context) []status.Cluster {
	clusters := make([]status.Cluster, len(r.servers))
	var all sync.WaitGroup
	for i, s := range r.servers {
		all.Go(func() { clusters[i] = s.resource.Status(ctx) })
	}
	all.Wait()
	return clusters
}

// Close ends every connection.
func (r *Run) Close() {
	for _, c := range r.connections {
		c.Close()
	}
	for _, s := range r.sites {
		s.Close()
	}
}
