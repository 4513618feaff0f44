package config

import (
	"context"
	"fmt"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/resources"
	"github.com/etcdform/etcdform/resources/cluster"
)

// A Task is a command's work on one cluster, which a plan or an apply does in
// place of converging the files. One of Save, Restore and Defrag is set.
type Task struct {
	// Cluster may be empty where the files have only one.
	Cluster string
	// Save is the absolute path of a snapshot to write.
	Save string
	// Rebuild goes with Save.
	Rebuild resources.Rebuild
	Restore *cluster.SnapshotFile
	Defrag  bool
}

type taskKey struct{}

// WithTask carries a task through the public API, which stays small by not
// offering these commands.
func WithTask(ctx context.Context, t Task) context.Context {
	return context.WithValue(ctx, taskKey{}, &t)
}

// TaskOf returns the context's task, or nil.
func TaskOf(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}

// ReadOnly reports whether the run changes no host, and so takes no lock: a
// snapshot must be possible while someone is applying.
func (r *Run) ReadOnly() bool { return r.options.Task != nil && r.options.Task.Save != "" }

// takeOnTask replaces the run's nodes with the task's one.
func (r *Run) takeOnTask(t Task) error {
	s, err := r.chooseServer(t.Cluster)
	if err != nil {
		return err
	}
	block := engine.Block{Address: s.node.Blocks[0].Address, Base: s.node.Blocks[0].Base}
	route := r.routeTo(s)
	var work change.Resource
	switch {
	case t.Defrag:
		work = &resources.Defrag{Address: block.Address, Route: route}
	case t.Restore == nil:
		work = &resources.SnapshotSave{Address: block.Address, Cluster: s.name(), Route: route, File: t.Save, Rebuild: t.Rebuild}
	case s.cluster == nil:
		return fmt.Errorf("snapshot restore works on an etcd_cluster, and %s is a service: describe its members as a cluster, or use etcdutl snapshot restore", block.Address)
	default:
		work = &cluster.Restore{Cluster: r.clusters[block.Address], Snapshot: *t.Restore}
	}
	r.nodes = nil
	r.addNode(work, block)
	return nil
}
