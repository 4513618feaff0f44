package etcdform

import (
	"context"

	"github.com/etcdform/etcdform/internal/run"
	"github.com/etcdform/etcdform/internal/snapshot"
)

// Storage reads etcd's data files. Package storage has the only one, and is separate because it links the etcd server.
type Storage = snapshot.Storage

// ClusterOptions choose the cluster that an operation works on.
type ClusterOptions struct {
	// Cluster is the name or address of a cluster, or of one of its services. It may be empty if there is only one.
	Cluster string
	// Targets leave out all other blocks. None means all.
	Targets []string

	_ struct{}
}

func (c *Config) clusterOptions(o ClusterOptions) run.Options {
	options := c.run
	options.Cluster, options.Targets = o.Cluster, o.Targets
	return options
}

// SaveSnapshot writes a verified snapshot to file, an absolute path. It takes no lock. Without a quorum it saves the
// data of the voter that is furthest ahead; if that voter is stopped, this needs [Options.Storage].
func (c *Config) SaveSnapshot(ctx context.Context, file string, o ClusterOptions) (*Result, error) {
	if err := checkSnapshotPath(file); err != nil {
		return c.conclude(run.Outcome{}, err)
	}
	return c.execute(ctx, run.Save(file, c.options.Storage), c.clusterOptions(o))
}

// PlanRestore returns what [Config.Restore] would do, and writes nothing to any host.
func (c *Config) PlanRestore(ctx context.Context, s *Snapshot, o ClusterOptions) (*Result, error) {
	return c.restore(ctx, run.Restore(s.source).Preview(), s, o)
}

// Restore replaces the data of an etcd_cluster with a snapshot's, without asking. All later writes are lost to clients;
// the members' old data is renamed, not deleted.
func (c *Config) Restore(ctx context.Context, s *Snapshot, o ClusterOptions) (*Result, error) {
	return c.restore(ctx, run.Restore(s.source), s, o)
}

func (c *Config) restore(ctx context.Context, op run.Operation, s *Snapshot, o ClusterOptions) (*Result, error) {
	result, err := c.execute(ctx, op, c.clusterOptions(o))
	result.Snapshot = c.secrets.snapshot(&s.source)
	return result, err
}

// Defrag defragments each member in turn, the leader last. Under a space alarm it also compacts the whole history.
func (c *Config) Defrag(ctx context.Context, o ClusterOptions) (*Result, error) {
	return c.execute(ctx, run.Defrag(), c.clusterOptions(o))
}

// DefragIfNeeded is [Config.Defrag] for the members that the maintenance block, or its defaults, say are due. It transfers
// leadership before it defragments the leader. Outside the block's window the result is [Waiting].
func (c *Config) DefragIfNeeded(ctx context.Context, o ClusterOptions) (*Result, error) {
	return c.execute(ctx, run.DefragIfNeeded(true), c.clusterOptions(o))
}
