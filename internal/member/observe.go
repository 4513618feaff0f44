// Package member installs, starts, watches and restarts one etcd member.
// Services and clusters are both built from it.
package member

import (
	"cmp"
	"context"
	"sync"

	"github.com/coreos/go-semver/semver"
	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
	"github.com/etcdform/etcdform/providers/resolve"
)

// Instance is a Spec together with what its host showed at one moment.
type Instance struct {
	Spec    *spec.Member
	Machine *resolve.Machine
	Facts   host.Facts
	// Manager is the current manager, which reads and stops the existing process. State is what Manager observed.
	Manager providers.ServiceManager
	State   providers.State
	// Choice names the desired manager and Installer.
	Choice    resolve.Choice
	Installer providers.Installer
	// Refusal is why the member cannot have the desired manager. Whatever plans a change returns it first.
	// Without a Refusal, Manager has the desired manager's Properties.
	Refusal error
	// Description is nil for a member that etcdform has never defined.
	Description *Description
	// Current is the service as the host has it. Of a member that does not exist it
	// holds the name, unit and directories that the files ask for.
	Current providers.Service
	// HasData is true when Current's directories hold a log and a database.
	HasData bool
	// Relocated is true when the data has been moved by hand. Current then names the new directories, but its arguments
	// are still the old ones.
	Relocated bool
	// CurrentSettings are the settings of the running process, or else of Current.
	CurrentSettings flags.Settings

	// Former is nil unless the member is yet to be taken over from another tool. While it has that tool's definition,
	// Current and State describe that one.
	Former *Former

	takeover *takeover
	// running is the service that the process started from, where that is known.
	running *providers.Service
	// unknownArgs are what a foreign unit passes beyond the settings.
	unknownArgs []string
}

// Observe returns the facts on a member's host, whatever the files desire. It does not probe etcd.
func Observe(ctx context.Context, machine *resolve.Machine, declared *spec.Member) (*Instance, error) {
	facts, err := Claim(ctx, machine, declared)
	if err != nil {
		return nil, err
	}
	m := &Instance{Spec: declared, Machine: machine, Facts: facts}
	observe := m.observeAhead(ctx)
	var read errgroup.Group
	if m.Spec.Cluster != "" {
		read.Go(func() error { return m.readTakeover(ctx) })
	}
	m.Description, err = readDescription(ctx, m.Machine, facts.Layout, m.Spec.Name)
	if err := cmp.Or(err, read.Wait()); err != nil {
		return nil, err
	}
	// Data that is there already stays. Its absence only counts once the process has
	// been seen, which may be writing it just now.
	var early sync.WaitGroup
	if d := m.Description; d != nil && d.Service.DataDir != "" {
		early.Go(func() { m.HasData, _ = providers.HasData(ctx, m.Machine, d.Service) })
	}
	declaredData := false
	if m.Description == nil && m.Spec.Cluster != "" {
		var s providers.Service
		s.DataDir, s.WALDir = m.directories()
		early.Go(func() { declaredData, _ = providers.HasData(ctx, m.Machine, s) })
	}
	err = m.observeService(observe)
	early.Wait()
	if err == nil && m.Spec.Cluster != "" {
		err = m.observeFormer(ctx, declaredData)
	}
	if err != nil {
		return nil, err
	}
	if err := m.observeSettings(ctx); err != nil {
		return nil, err
	}
	if !m.HasData {
		m.HasData, err = providers.HasData(ctx, m.Machine, m.Current)
	}
	if err == nil && !m.HasData && !m.State.Running && m.Description != nil {
		err = m.findMovedData(ctx)
	}
	return m, err
}

// Claim comes before any reading on a member's host. It logs in, and makes sure that a run which may change the member holds the host's lock.
func Claim(ctx context.Context, machine *resolve.Machine, declared *spec.Member) (host.Facts, error) {
	if declared.Manager == providers.Systemd || !resolve.IsExplicit(declared.Manager) {
		machine.Systemd().Connect(ctx)
	}
	facts, err := machine.Facts(ctx)
	if err == nil && facts.UID != 0 {
		err = checkNotShadowing(ctx, machine, declared)
	}
	if err == nil && machine.Claim != nil {
		err = machine.Claim(ctx)
	}
	return facts, err
}

// checkNotShadowing keeps a forgotten sudo from starting an empty twin of a
// system member in the user's home.
func checkNotShadowing(ctx context.Context, machine *resolve.Machine, declared *spec.Member) error {
	for _, system := range []string{"/etc/systemd/system/" + declared.Unit() + ".service", descriptionPath(host.Layout{}, declared.Name)} {
		if there, _ := host.Exists(ctx, machine, system); there {
			return change.Refuse("%s has a system member %s (%s), and this run is not root: run etcdform with sudo, "+
				"or on a remote host set sudo = true in its host block",
				machine.Name(), declared.Name, system)
		}
	}
	return nil
}

// observeAhead returns a function that has Manager observe Current. Most members are units with the name that the files give,
// so that unit is observed at once, while the description is read.
func (m *Instance) observeAhead(ctx context.Context) func() (providers.State, error) {
	unit := providers.Service{Name: m.Spec.Name, Unit: m.Spec.Unit()}
	systemd := m.Machine.Manager(providers.Systemd)
	observeUnit := sync.OnceValues(func() (providers.State, error) { return systemd.Observe(ctx, unit) })
	if choice, refusal := resolve.Choose(requestOf(m.Spec), m.Facts); refusal == nil && choice.Manager == providers.Systemd {
		go func() { _, _ = observeUnit() }()
	}
	return func() (providers.State, error) {
		if m.Manager == systemd && m.Current.Unit == unit.Unit {
			return observeUnit()
		}
		return m.Manager.Observe(ctx, m.Current)
	}
}

func (m *Instance) observeService(observe func() (providers.State, error)) (err error) {
	request := requestOf(m.Spec)
	m.Current, m.Manager = providers.Service{Name: m.Spec.Name, Unit: m.Spec.Unit()}, m.Machine.Manager(providers.Process)
	if d := m.Description; d != nil {
		m.Current = d.Service
		if m.Manager = m.Machine.Manager(d.Manager); m.Manager == nil {
			return change.Refuse("the member runs under %q, which this etcdform does not know: use a newer one", d.Manager)
		}
		if m.State, err = observe(); err != nil {
			return err
		}
		if m.State.Defined || m.State.Running {
			request.Existing = d.Manager
		}
	}
	if request.Existing != "" {
		m.chooseManager(request)
	} else {
		m.Choice, m.Refusal = resolve.Choose(request, m.Facts)
	}
	m.Installer = m.Machine.Installer(m.Choice.Installer)
	if m.Refusal != nil || request.Existing != "" {
		return nil
	}
	// The desired manager may have a foreign unit or container.
	guarded := m.State.Guarded
	m.Manager, m.Current.Unit = m.Machine.Manager(m.Choice.Manager), m.Spec.Unit()
	m.State, err = observe()
	m.State.Guarded = m.State.Guarded || guarded
	return err
}

func requestOf(s *spec.Member) resolve.Request {
	request := resolve.Request{Installer: s.InstallMethod, Manager: s.Manager}
	for _, d := range s.Installations {
		if s.Program == "" && s.Installation.Source == "" && d.Offers(s.Installation.Version) {
			request.Declared = append(request.Declared, d.Method)
		}
	}
	return request
}

func (m *Instance) observeSettings(ctx context.Context) error {
	if m.Description == nil && m.Former == nil && len(m.State.Argv) > 0 {
		if err := m.adopt(ctx); err != nil {
			return err
		}
	}
	if m.Current.DataDir == "" {
		m.Current.DataDir, m.Current.WALDir = m.directories()
	}
	started := m.Current
	if m.State.Running && !m.RunsAsFormer() {
		if d := m.Description; sameDefinition(m.Current.Env, m.State.Env) {
			m.running = new(m.Current)
		} else if d != nil && d.Previous != nil && sameDefinition(d.Previous.Env, m.State.Env) {
			started, m.running = *d.Previous, new(*d.Previous)
		}
		if len(m.State.Argv) > 0 {
			started.Args, started.Env = m.State.Argv[1:], m.State.Env
		}
	}
	m.CurrentSettings = started.Settings()
	return nil
}

// Exists reports whether the host has ever had this member.
func (m *Instance) Exists() bool { return m.Current.Program != "" }

// Version is the etcd that the member runs or last ran, or nil.
func (m *Instance) Version() *semver.Version {
	if v := m.lastRun().Version; v.Major != 0 {
		return &v
	}
	return nil
}

// lastRun is the service that the member runs or last ran.
func (m *Instance) lastRun() providers.Service {
	switch {
	case m.RunsAsFormer():
	case m.running != nil:
		return *m.running
	case m.Description != nil && m.Description.Previous != nil:
		// The definition has been written and has not been seen to serve.
		return *m.Description.Previous
	}
	return m.Current
}

// directories are where the files put the data. A member that exists keeps its
// data directory, or returns to its Home, unless they name one.
func (m *Instance) directories() (data, wal string) {
	layout := m.Facts.Layout
	if dir := cmp.Or(m.Spec.HostDataPath, m.Spec.Settings.Text("data_dir")); dir != "" {
		data = layout.Path(dir)
	}
	if dir := m.Spec.Settings.Text("wal_dir"); dir != "" {
		wal = layout.Path(dir)
	}
	if m.Description != nil {
		data = cmp.Or(data, m.Description.Home.DataDir)
	}
	return cmp.Or(data, m.Current.DataDir, layout.Data(m.Spec.Name)), wal
}
