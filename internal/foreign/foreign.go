// Package foreign finds the etcd members that other tools run on a host, and what starts each of them: its owner.
// It can disarm an owner, and restore it.
package foreign

import (
	"context"
	"path"
	"slices"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/raftlog"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// An Etcd is one member that etcdform does not run.
type Etcd struct {
	Owner Owner
	// Refusal is why the member cannot be taken over, or nil. Little else may be known of such a member.
	Refusal error
	// PID is zero for a member that does not run.
	PID int
	// MemberID and ClusterID come from the data, and are zero without any.
	MemberID, ClusterID uint64

	// Program is the server's path, inside Image if there is one.
	Program, Image string
	// Container is set for a container of Docker's.
	Container providers.Container
	User      string
	// Settings are those of the process, or else of its next start. Their paths are the host's, and data_dir is set.
	Settings flags.Settings
	// ConfigFile is where the settings come from, if not from flags and variables.
	ConfigFile string
	// FileIsNewer is true if the process may have loaded an older ConfigFile.
	FileIsNewer bool
	// Env has the variables that are no settings, and that still change what etcd does.
	Env []string
	// UnknownFlags are passed to etcd. Unread are variables, and keys of ConfigFile, that no etcd reads.
	UnknownFlags, Unread []string
	// ClientCert and ClientKey are those that the owner's environment names for etcdctl.
	ClientCert, ClientKey string

	// UnitOptions are the priorities and limits of the process. Dropped describes the rest of the owner's definition,
	// which etcdform does not carry over.
	UnitOptions []providers.UnitOption
	Dropped     []string
	// Restart is when the owner starts the member again, in systemd's words.
	Restart string
	// Dependents are the units that require the owner's.
	Dependents []string
	// Edited names the settings that the owner's files have changed since the process started.
	Edited []string
	// Forces is true if the owner's next start would have force_new_cluster.
	Forces bool
	Origin Origin
}

// DataDir is a path of the host.
func (e *Etcd) DataDir() string { return e.Settings.Text("data_dir") }

// directories is a service that has only the member's DataDir and WALDir.
func (e *Etcd) directories() providers.Service {
	return providers.Service{DataDir: e.DataDir(), WALDir: e.Settings.Text("wal_dir")}
}

// Name is etcd's name for the member.
func (e *Etcd) Name() string { return nameIn(e.Settings) }

// Programs says where the host has the member's programs, and is nil for a stopped container or pod.
func (e *Etcd) Programs() *providers.ForeignEtcd {
	switch {
	case e.PID != 0:
		// The file may have been replaced, and a container's is on no path of the host.
		return &providers.ForeignEtcd{Server: procFile(e.PID, "exe"), Directory: procFile(e.PID, "root"+path.Dir(e.Program))}
	case e.Image == "" && e.Program != "":
		return &providers.ForeignEtcd{Server: e.Program, Directory: path.Dir(e.Program)}
	}
	return nil
}

// CanFind reports whether etcdform has the rights on a host to find another tool's members, and to take them over.
func CanFind(facts host.Facts) bool {
	return facts.OS == "linux" && facts.UID == 0 && facts.Layout.Root == ""
}

// An Observation has the etcd servers that run on a host.
type Observation struct {
	Etcds []*Etcd
	// Own are the members that etcdform runs. Only their PID and Settings are set.
	Own []*Etcd
	// Embedded is why a program that has etcd inside it cannot be taken over, or nil.
	Embedded error
}

// Running finds the members that run. It trusts their processes, and reads an owner's files only for what a process
// does not show.
func Running(ctx context.Context, machine *resolve.Machine) (Observation, error) {
	f, err := newFinder(ctx, machine)
	if err != nil {
		return Observation{}, err
	}
	var s Observation
	var others []process
	for _, p := range f.processes.members() {
		if p.isOwn() {
			settings, _, _ := flags.ParseCommand(p.argv[1:], nil)
			s.Own = append(s.Own, &Etcd{PID: p.pid, Settings: settings})
		} else {
			others = append(others, p)
		}
	}
	if s.Etcds, err = parallel.TryMap(others, func(p process) (*Etcd, error) { return f.running(ctx, p) }); err != nil {
		return s, err
	}
	s.Etcds = slices.DeleteFunc(s.Etcds, func(e *Etcd) bool { return e == nil })
	refuseSharedUnits(s.Etcds)
	s.Embedded, err = f.embedded(ctx)
	return s, err
}

// Stopped finds the members that are defined on a host, have data there, and are not among those that run.
func Stopped(ctx context.Context, machine *resolve.Machine, running Observation) ([]*Etcd, error) {
	f, err := newFinder(ctx, machine)
	if err != nil {
		return nil, err
	}
	lists, err := parallel.TryMap([]func(context.Context) ([]*Etcd, error){f.stoppedUnits, f.stoppedContainers, f.stoppedPods},
		func(find func(context.Context) ([]*Etcd, error)) ([]*Etcd, error) { return find(ctx) })
	if err != nil {
		return nil, err
	}
	known := slices.Concat(running.Etcds, running.Own)
	var stopped []*Etcd
	for _, e := range slices.Concat(lists...) {
		if e == nil || e.DataDir() == "" || slices.ContainsFunc(known, func(other *Etcd) bool { return other.DataDir() == e.DataDir() }) {
			continue
		}
		if err := f.identify(ctx, e); err != nil {
			return nil, err
		} else if e.MemberID != 0 {
			known, stopped = append(known, e), append(stopped, e)
		}
	}
	return stopped, nil
}

// A finder is one observation of a host.
type finder struct {
	machine   *resolve.Machine
	facts     host.Facts
	processes processes
}

func newFinder(ctx context.Context, machine *resolve.Machine) (f *finder, err error) {
	f = &finder{machine: machine}
	if f.facts, err = machine.Facts(ctx); err == nil {
		f.processes, err = readProcesses(ctx, machine)
	}
	return f, err
}

// running returns nil for a process that is no member.
func (f *finder) running(ctx context.Context, p process) (e *Etcd, err error) {
	if p.container == "" {
		e, err = f.inUnit(ctx, p)
	} else {
		e, err = f.inContainer(ctx, p)
		if e == nil && err == nil {
			e, err = f.inPod(ctx, p)
		}
	}
	if err != nil || spec.IsProxy(e.Settings) {
		return nil, err
	}
	if err := f.checkLoaded(ctx, e, p); err != nil {
		return nil, err
	}
	e.PID, e.Program = p.pid, p.program
	e.UnitOptions = p.withPriorities(e.UnitOptions, len(e.Owner.Manifests) > 0)
	if e.User, err = userName(ctx, f.machine, p.uid); err != nil {
		return nil, err
	}
	e.Env = slices.DeleteFunc(e.Env, func(entry string) bool { return entry == "GOMAXPROCS="+f.processes.cpus })
	return e, f.identify(ctx, e)
}

func (f *finder) identify(ctx context.Context, e *Etcd) (err error) {
	if e.DataDir() != "" {
		e.MemberID, e.ClusterID, err = raftlog.Files{Host: f.machine, WALDir: e.directories().WAL()}.IDs(ctx)
	}
	return err
}
