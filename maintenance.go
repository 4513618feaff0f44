package etcdform

import (
	"cmp"
	"context"
	"io"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/ctl"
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
	return c.execute(ctx, run.Save(file, c.storage), c.clusterOptions(o))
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

// Etcdctl is one run of etcdctl. The fields are as in [os/exec.Cmd], except that a nil Env is an empty one.
type Etcdctl struct {
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	_ struct{}
}

func (e Etcdctl) command(program string) ctl.Command {
	return ctl.Command{Program: program, Args: e.Args, Env: e.Env, Stdin: e.Stdin, Stdout: e.Stdout, Stderr: cmp.Or(e.Stderr, io.Discard)}
}

// Ctl runs the etcdctl of [Options.Builtin], connected and logged in, and returns its exit code. With a code other than
// 0, the error may say which members were unreachable. Secrets are not removed from etcdctl's own output.
func (c *Config) Ctl(ctx context.Context, e Etcdctl, o ClusterOptions) (code int, err error) {
	if c.run.Builtin == nil {
		return 1, change.Refuse("there is no etcdctl without Options.Builtin")
	}
	code, err = run.Ctl(ctx, c.loaded, c.clusterOptions(o), e.command(c.run.Builtin.Path))
	return code, c.secrets.error(err)
}
