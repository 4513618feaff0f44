package config

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/record"
	"github.com/etcdform/etcdform/internal/release"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

// RunOptions are what one operation adds to the files.
type RunOptions struct {
	// Root keeps this machine's paths under a directory.
	Root, CacheDir string
	Builtin        *release.Builtin
	// RecordDir is empty for .etcdform beside the files.
	RecordDir string
	// Workspace is empty for the default one.
	Workspace string
	// LockTimeout is how long to wait for the locks of other runs. Waiting, if set,
	// is told of each one that is waited for.
	LockTimeout time.Duration
	Waiting     func(locked error)
	// Targets limits the run to these addresses and what they depend on.
	Targets    []string
	Destroying bool
	// Refound names the members and clusters that may start empty.
	Refound []string
	// Prune also removes what the files no longer declare.
	Prune   bool
	Consent change.Consent
	// Task is nil for a run that converges the files.
	Task   *Task
	Logger *slog.Logger
}

// Run is a configuration bound to its hosts, for one operation.
type Run struct {
	config  *Config
	options RunOptions
	store   *release.Store
	// covers holds for what the run works on, and needs also for the clusters that
	// it only connects to.
	covers, needs func(*resource) bool
	// recalled is the record as the run found it, and declared has the blocks by address.
	recalled *record.Record
	declared map[string]*resource
	orphans  orphans
	backend  record.Backend
	// held ends with the record's lock.
	held context.Context

	sites       map[string]*resources.Site
	connections map[connection]*resources.Connection
	nodes       []*engine.Node
	servers     []server
	clusters    map[string]*cluster.Cluster
	dataNeeds   map[[2]string][]string
	authNodes   map[*authGroup]*engine.Node
	// managed holds the hosts that the run has members on.
	managed map[string]bool
	// Locks are given up before their connections are closed.
	unlockers, closers []func()
}

// Open connects to nothing until a resource is observed.
func (c *Config) Open(o RunOptions) (*Run, error) {
	r := &Run{
		config: c, options: o, store: release.NewStore(o.CacheDir, o.Builtin),
		sites: map[string]*resources.Site{}, connections: map[connection]*resources.Connection{},
		clusters: map[string]*cluster.Cluster{}, managed: map[string]bool{}, dataNeeds: map[[2]string][]string{},
		authNodes: map[*authGroup]*engine.Node{},
	}
	var err error
	if r.needs, err = c.target(o.Targets, true); err != nil {
		return nil, err
	}
	// What a target depends on is not removed with it.
	if r.covers, err = c.target(o.Targets, !o.Destroying); err != nil {
		return nil, err
	}
	if err := c.checkRefound(o.Refound); err != nil {
		return nil, err
	}
	if err := r.openHosts(); err != nil {
		return nil, err
	}
	r.addInstallations()
	r.addServices()
	r.addClusters()
	r.addCertificates()
	r.addBackups()
	r.addAuth()
	r.addKeys()
	r.addPrefixes()
	for _, node := range r.nodes {
		node.After = slices.DeleteFunc(slices.Clone(node.After), func(n *engine.Node) bool { return n == nil })
	}
	if o.Task != nil {
		if err := r.takeOnTask(*o.Task); err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (c *Config) checkRefound(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(c.services, func(s *service) bool { return s.named(name) }) &&
			!slices.ContainsFunc(c.clusters, func(c *clusterBlock) bool { return c.named(name) }) {
			return fmt.Errorf("--refound %s: the files have no service or cluster of that name", name)
		}
	}
	return nil
}

// Nodes returns the work for the engine. What prunes joins it in Recall or Lock.
func (r *Run) Nodes() []*engine.Node { return r.nodes }

// Status reports on every cluster.
func (r *Run) Status(ctx context.Context) []status.Cluster {
	clusters := make([]status.Cluster, len(r.servers))
	var all sync.WaitGroup
	for i, s := range r.servers {
		all.Go(func() {
			clusters[i] = s.resource.Status(ctx)
			clusters[i].Backups = r.backupStatus(ctx, s)
		})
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
	for _, group := range [][]func(){r.unlockers, r.closers} {
		var all sync.WaitGroup
		for _, f := range group {
			all.Go(f)
		}
		all.Wait()
	}
	if r.backend != nil {
		_ = r.backend.Close() // nothing is left to write
	}
}
