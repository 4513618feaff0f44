package run

import (
	"context"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/snapshot"
	"github.com/etcdform/etcdform/resources/backup"
	"github.com/etcdform/etcdform/resources/cluster"
	"github.com/etcdform/etcdform/resources/defrag"
)

// An Operation is what Execute does.
type Operation struct {
	// Name is for the log and the locks.
	Name string
	// writes is true if the operation takes the locks and writes the record, and preview if it only shows its changes.
	writes, preview bool
	// factsOnly lets the operation go on without a record.
	factsOnly             bool
	destroys, deletesData bool
	// marks is true if the operation tells watch which files are the newest.
	marks bool
	// confirms is true if confirm = true in a cluster makes the operation ask before it disrupts.
	confirms bool
	// command, if set, builds the resources, in place of those of the files.
	command func(*builder) error
}

// onServer is the command of an operation that has one resource, for the chosen cluster.
func onServer(build func(server) (change.Resource, error)) func(*builder) error {
	return func(b *builder) error {
		s, err := b.run.chooseServer()
		if err != nil {
			return err
		}
		work, err := build(s)
		b.add(work, nil, engine.Block{Address: s.declared.Address()})
		return err
	}
}

// Apply makes the hosts match the files.
func Apply() Operation { return Operation{Name: "apply", writes: true, confirms: true, marks: true} }

// Destroy removes what the files declare.
func Destroy(deleteData bool) Operation {
	return Operation{Name: "destroy", writes: true, destroys: true, deletesData: deleteData, marks: true}
}

// Save writes a snapshot to a file on this machine. It takes no lock: a snapshot must be possible during an apply.
func Save(file string, storage snapshot.Storage) Operation {
	return Operation{Name: "snapshot save", factsOnly: true, command: onServer(func(s server) (change.Resource, error) {
		return &backup.Save{Address: s.declared.Address(), Name: s.declared.Name(), Cluster: s.resource, File: file, Storage: storage}, nil
	})}
}

// Restore replaces a cluster's data with a snapshot's.
func Restore(source snapshot.Source) Operation {
	return Operation{Name: "snapshot restore", writes: true, marks: true, command: onServer(func(s server) (change.Resource, error) {
		if s.cluster == nil {
			return nil, change.Refuse("snapshot restore works on an etcd_cluster, and %s is a service: "+
				"describe its members as a cluster, or use etcdutl snapshot restore", s.declared.Address())
		}
		return &cluster.Restore{Cluster: s.cluster, Snapshot: source}, nil
	})}
}

// Defrag defragments a cluster's members, one at a time.
func Defrag() Operation {
	return Operation{Name: "defrag", writes: true, command: onServer(func(s server) (change.Resource, error) {
		return &defrag.Defrag{Address: s.declared.Address(), Cluster: s.resource}, nil
	})}
}

// DefragIfNeeded defragments the members that are due. With endsAlarm it is Defrag under a space alarm.
func DefragIfNeeded(endsAlarm bool) Operation {
	return Operation{Name: "defrag", writes: true, command: onServer(func(s server) (change.Resource, error) {
		d := &defrag.IfNeeded{Defrag: defrag.Defrag{Address: s.declared.Address(), Cluster: s.resource}, Maintenance: s.declared.Maintenance(), EndsAlarm: endsAlarm}
		if s.cluster != nil {
			d.Cuts = s.cluster.Cuts
		}
		return d, nil
	})}
}

// Member takes an action on one member of a cluster. A restart without a name is for all.
func Member(action planner.Action, name string) Operation {
	return Operation{Name: "member " + string(action), writes: true, confirms: true, command: onServer(func(s server) (change.Resource, error) {
		if s.cluster == nil {
			return nil, change.Refuse("member %s works on an etcd_cluster, and %s is a service: "+
				`set its action to "restart", "stop" or "start", and apply`, action, s.declared.Address())
		}
		return s.cluster, s.cluster.Request(action, name)
	})}
}

// By returns the operation under the name of the command that runs it, for whoever meets its locks.
func (op Operation) By(command string) Operation {
	op.Name = command + ": " + op.Name
	return op
}

// IsPreview reports whether the operation only shows its changes.
func (op Operation) IsPreview() bool { return op.preview }

// Preview returns the operation that shows what op would change. It takes no lock and writes nothing.
func (op Operation) Preview() Operation {
	op.Name = strings.TrimSuffix("plan "+op.Name, " apply")
	op.writes, op.preview = false, true
	return op
}

func (op Operation) walk(ctx context.Context, graph *engine.Graph, listen engine.Listener) *engine.Result {
	switch {
	case op.destroys && op.preview:
		return graph.PlanDestroy(ctx, op.deletesData, listen)
	case op.destroys:
		return graph.Destroy(ctx, op.deletesData, listen)
	case op.preview:
		return graph.Plan(ctx, listen)
	}
	return graph.Apply(ctx, listen)
}

// interrupted is nil while ctx lasts.
func interrupted(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return change.Interrupted.Errorf(change.Failed, "interrupted: %w", context.Cause(ctx))
}
