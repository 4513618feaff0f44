package member

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/foreign"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// Former is a cluster's member as another tool runs it, or ran it, until the takeover is finished.
type Former struct {
	// Found is nil once the takeover has begun: the host's record then has what a rollback needs.
	Found *foreign.Etcd
	// Refusal is why the member cannot be taken over as the files are.
	Refusal error

	record takeover
}

// Owner is what starts the member.
func (f *Former) Owner() foreign.Owner { return f.record.Owner }

// MayStart reports whether the owner is as it was found, and can start the member without harm.
func (f *Former) MayStart() bool { return f.Found != nil && !f.record.Forces }

// ImportAdvice ends the refusal of a hand-written cluster that meets another tool's.
const ImportAdvice = "To adopt that cluster, remove this etcd_cluster block, keep the host blocks, and run:\n  " + hint.Import

// ObserveForeign is Observe for a member that no file declares yet. It is enough to probe the member.
func ObserveForeign(ctx context.Context, machine *resolve.Machine, e *foreign.Etcd) (*Instance, error) {
	facts, err := machine.Facts(ctx)
	m := &Instance{Spec: &spec.Member{Name: e.Name()}, Machine: machine, Facts: facts, Manager: machine.Manager(providers.Systemd)}
	if e.Owner.Container != "" {
		m.Manager = machine.Manager(providers.Docker)
	}
	m.Current, m.CurrentSettings = serviceOf(e, e.Name()), e.Settings
	m.State = providers.State{Defined: true, Foreign: true, Running: e.PID != 0, PID: e.PID, Container: e.Container}
	return m, err
}

func serviceOf(e *foreign.Etcd, name string) providers.Service {
	s := providers.Service{
		Name: name, Unit: e.Owner.Name(), Program: e.Program, Args: e.Settings.Args(), Env: e.Env, User: e.User,
		DataDir: e.DataDir(), WALDir: e.Settings.Text("wal_dir"), Paths: usedPaths(e.Settings), Container: e.Container,
	}
	if e.Owner.Container != "" {
		s.Image = e.Image
	} else if e.Image != "" && e.PID != 0 {
		s.Program = path.Join(e.Programs().Directory, path.Base(e.Program))
	}
	return s
}

// observeFormer finds the other tool's member that a cluster's member stands for. declaredData says that the
// directory in the files has data.
func (m *Instance) observeFormer(ctx context.Context, declaredData bool) error {
	switch t := m.takeover; {
	case t != nil && !t.Done:
		return m.observeUnfinished(ctx)
	case t != nil && !m.State.Running && m.Spec.Adopt != "":
		// The old owner may have come back, and taken the member's place.
		if pid, err := m.control(*t).Process(ctx); pid == 0 || err != nil {
			return err
		}
	case m.Description != nil || !foreign.CanFind(m.Facts), m.Spec.Adopt == "" && !m.State.Foreign && !declaredData:
		return nil
	}
	running, err := foreign.Running(ctx, m.Machine)
	if err != nil {
		return err
	}
	e := m.match(running.Etcds)
	if e == nil && (m.Spec.Adopt != "" || m.State.Foreign) {
		stopped, err := foreign.Stopped(ctx, m.Machine, running)
		if err != nil {
			return err
		}
		e = m.match(stopped)
	}
	if e == nil {
		return nil
	}
	return m.observeFound(ctx, e)
}

// match goes by the data: its directory, or else the cluster that wrote it. Without adopt, a unit or a container of the
// member's own name counts too.
func (m *Instance) match(all []*foreign.Etcd) *foreign.Etcd {
	dataDir, _ := m.directories()
	for _, matches := range []func(*foreign.Etcd) bool{
		func(e *foreign.Etcd) bool {
			return m.Spec.Adopt == "" && m.State.Foreign && e.Owner.Name() == m.Spec.Unit()
		},
		func(e *foreign.Etcd) bool { return e.DataDir() == dataDir && (m.Spec.Adopt != "" || e.PID != 0) },
		func(e *foreign.Etcd) bool { return ClusterID(e) == m.Spec.Adopt && e.Name() == m.Spec.NodeName() },
	} {
		if at := slices.IndexFunc(all, func(e *foreign.Etcd) bool { return e.Refusal == nil && matches(e) }); at >= 0 {
			return all[at]
		}
		if at := slices.IndexFunc(all, matches); at >= 0 {
			return all[at]
		}
	}
	return nil
}

// ClusterID is the ID of a member's cluster as adopt has it, and "0" for a member without data.
func ClusterID(e *foreign.Etcd) string { return fmt.Sprintf("%x", e.ClusterID) }

func (m *Instance) observeFound(ctx context.Context, e *foreign.Etcd) (err error) {
	m.chooseBeside(e.Owner)
	f := &Former{Found: e, record: takeover{Service: storedService(serviceOf(e, m.Spec.Name)), Ran: e.PID != 0, Forces: e.Forces}}
	isContainer := m.Manager.Properties().Isolation != nil
	if f.record.Owner, err = e.Owner.YieldingTo(ctx, m.Machine, m.Spec.Unit(), isContainer); err != nil {
		return err
	}
	switch dataDir := m.Spec.Settings.Text("data_dir"); {
	case m.Spec.Adopt == "" && !f.Owner().SharesName:
		f.Refusal = change.Refuse("%s runs an etcd with its data in %s, and the files do not adopt it. %s", e.Owner, e.DataDir(), ImportAdvice)
	case m.Spec.Adopt == "" && e.Refusal != nil:
		// A unit of the member's own name is taken over as a service's would be.
		return nil
	case e.Refusal != nil:
		f.Refusal = fmt.Errorf("it cannot be taken over: %w", e.Refusal)
	case m.Spec.Adopt != "" && e.ClusterID != 0 && ClusterID(e) != m.Spec.Adopt:
		f.Refusal = change.Refuse("adopt is %q, but the data in %s belongs to cluster %s. %s", m.Spec.Adopt, e.DataDir(), ClusterID(e), ImportAdvice)
	case m.Spec.Adopt != "" && m.Spec.HostDataPath == "" && dataDir != "" && path.Clean(dataDir) != e.DataDir():
		f.Refusal = change.Refuse("%s has the member's data in %s, and a takeover moves no data: set data_dir to that directory", e.Owner, e.DataDir())
	}
	if f.Refusal == nil {
		if f.record.Service.Version, err = m.versionOf(ctx, e); err != nil {
			return err
		}
	}
	m.useFormer(f, e.PID)
	return nil
}

var versionInTag = regexp.MustCompile(`:v?(\d+\.\d+\.\d+)[^/]*$`)

// versionOf is zero for an image whose tag does not say.
func (m *Instance) versionOf(ctx context.Context, e *foreign.Etcd) (semver.Version, error) {
	if programs := e.Programs(); programs != nil && (e.Owner.Container == "" || m.Installer.OnHost()) {
		found, err := m.Machine.Binary.Inspect(ctx, programs.Server)
		return found.Version, host.UnlessAbsent(err)
	}
	if found := versionInTag.FindStringSubmatch(e.Image); found != nil {
		if version, err := semver.NewVersion(found[1]); err == nil {
			return *version, nil
		}
	}
	return semver.Version{}, nil
}

// chooseBeside keeps a member of Docker's under Docker, unless the files choose.
func (m *Instance) chooseBeside(owner foreign.Owner) {
	if request := requestOf(m.Spec); owner.Container != "" && m.Description == nil && !resolve.IsExplicit(request.Manager) {
		request.Existing = providers.Docker
		if choice, err := resolve.Choose(request, m.Facts); err == nil {
			m.Choice, m.Refusal, m.Installer, m.Manager = choice, nil, m.Machine.Installer(choice.Installer), m.Machine.Manager(choice.Manager)
		}
	}
}

// observeUnfinished finds out how far a takeover came.
func (m *Instance) observeUnfinished(ctx context.Context) error {
	f := &Former{record: *m.takeover}
	m.chooseBeside(f.Owner())
	pid, err := m.control(f.record).Process(ctx)
	if pid == 0 && m.Description != nil && !m.State.Foreign {
		// The member has etcdform's definition already.
		m.Former, m.Manager = f, handover{m.Manager, m.control(f.record)}
		return err
	}
	m.useFormer(f, pid)
	return err
}

// useFormer makes the other tool's process, which may be none, the member's current one.
func (m *Instance) useFormer(f *Former, pid int) {
	m.Former, m.Manager, m.Current = f, handover{m.Manager, m.control(f.record)}, providers.Service(f.record.Service)
	m.State = providers.State{
		Defined: true, Foreign: true, Guarded: m.State.Guarded, Running: pid != 0, PID: pid,
		Argv: m.Current.Argv(), Env: m.Current.Env, User: m.Current.User, Image: m.Current.Image, Container: m.Current.Container,
	}
	if pid != 0 {
		m.State.Instance = fmt.Sprint(pid)
	}
	if f.Owner().SharesName && f.Owner().Container == "" {
		m.Machine.Systemd().IgnoreDropIns(f.Owner().Unit)
	}
}

// RunsAsFormer reports whether the member still has the other tool's definition.
func (m *Instance) RunsAsFormer() bool { return m.Former != nil && isForeign(m.Current) }

// isForeign is true of a service that etcdform did not render.
func isForeign(s providers.Service) bool { return fingerprintOf(s.Env) == "" }

// A handover is the manager of a member that is being taken over. It leaves the other tool's service to that tool's owner.
type handover struct {
	providers.ServiceManager
	former foreign.Control
}

func (h handover) Observe(ctx context.Context, s providers.Service) (providers.State, error) {
	if isForeign(s) {
		return h.former.Observe(ctx)
	}
	return h.ServiceManager.Observe(ctx, s)
}

func (h handover) Start(ctx context.Context, s providers.Service) error {
	if isForeign(s) {
		return h.former.Start(ctx)
	}
	return h.ServiceManager.Start(ctx, s)
}

func (h handover) Guard(ctx context.Context, s providers.Service, on bool) error {
	if isForeign(s) {
		return nil
	}
	return h.ServiceManager.Guard(ctx, s, on)
}

func (h handover) logsOf(s providers.Service) (providers.ServiceManager, error) {
	if !isForeign(s) {
		return h.ServiceManager, nil
	} else if manager := h.former.Logs(); manager != nil {
		return manager, nil
	}
	return nil, fmt.Errorf("the kubelet has the log of %s, in /var/log/pods", h.former.Owner)
}

func (h handover) Log(ctx context.Context, s providers.Service) (string, error) {
	manager, err := h.logsOf(s)
	if err != nil {
		return "", err
	}
	return manager.Log(ctx, s)
}

func (h handover) ReadLog(ctx context.Context, s providers.Service, cursor string, last int) (providers.LogPart, error) {
	manager, err := h.logsOf(s)
	if err != nil {
		return providers.LogPart{}, err
	}
	return manager.ReadLog(ctx, s, cursor, last)
}
