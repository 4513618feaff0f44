package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
)

// look is one observation of a service, and what follows from it for that
// service alone.
type look struct {
	*Service
	*member.Member
	want   member.Wanted
	access member.Access
	// survey asks the member's peers, at most once.
	survey func() member.View
	// unready is why a running member does not serve.
	unready error

	err   error
	notes []change.Note
	// changes run beside the other members', and afterwards once all those are done.
	changes, afterwards []change.Change
	starts              bool
	// joins is true when the member starts with the live cluster's member list.
	joins bool
	// restart is why the member needs one, and define what it writes on the way.
	restart string
	define  []change.Change
}

func (l *look) runs() bool { return l.Action == ActionStart || l.Action == ActionRestart }

func (l *look) lacksPeers() bool {
	var lacks *member.LacksPeers
	return errors.As(l.unready, &lacks)
}

func (l *look) notef(kind change.NoteKind, format string, args ...any) {
	l.notes = append(l.notes, change.Note{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

func (s *Service) look(ctx context.Context) *look {
	l := &look{Service: s}
	if l.Member, l.err = member.Observe(ctx, s.Spec); l.err != nil {
		return l
	}
	seen := l.Actual
	if !l.State.Running {
		seen = l.Settings
	}
	l.access = l.Access(ctx, seen)
	l.survey = sync.OnceValue(func() member.View { return member.Survey(ctx, l.access, seen, l.State.Running) })
	switch s.Action {
	case ActionDelete:
		l.err = l.planRemoval(ctx, false, false)
	case ActionStop:
		l.changes = l.PlanStop()
		if l.MayInstall {
			_, l.err = l.planInstall(ctx)
		}
	case ActionCreate:
		_, l.err = l.planInstall(ctx)
	default:
		l.err = l.planRunning(ctx)
	}
	return l
}

func (l *look) planInstall(ctx context.Context) (providers.Etcd, error) {
	etcd, plan, err := l.Install(ctx, func() *semver.Version {
		if servers, _ := l.survey().Versions(); len(servers) > 0 {
			oldest := slices.MinFunc(servers, semver.Version.Compare)
			return &oldest
		}
		return nil
	})
	l.changes, l.notes = append(l.changes, plan.Changes...), append(l.notes, plan.Notes...)
	return etcd, err
}

func (l *look) planRunning(ctx context.Context) error {
	ready := make(chan error, 1)
	if l.State.Running {
		go func() { ready <- member.Look(ctx, l.access, l.Actual) }()
	}
	etcd, err := l.planInstall(ctx)
	if err != nil {
		return err
	}
	repairing := len(l.changes) > 0
	l.KeepPrevious()
	if l.want, err = l.Render(ctx, etcd, l.Settings.Without("force_new_cluster"), nil); err != nil {
		return err
	}
	l.notes = append(l.notes, l.want.Notes...)
	if err := errors.Join(l.checkPeerURLs(), l.CheckPorts(ctx, l.want.Service)); err != nil {
		return err
	}
	if l.define, err = l.Define(ctx, l.want.Service); err != nil {
		return err
	}
	if !l.State.Defined || l.State.Foreign {
		l.notef(change.Remark, "%s", l.Choice.Explain(etcd.Version))
	}
	if l.State.Running {
		l.unready = <-ready
	}
	if forced, err := l.planForce(ctx); forced || err != nil {
		return err
	}
	if !l.State.Running {
		return l.planStart(ctx)
	}
	if !l.HasData && l.State.Guarded {
		l.notef(change.Warning, "%s runs, but its data in %s is gone: take a snapshot now, since it will not start again", l.Has.Unit, l.Has.DataDir)
		l.define = nil
		return nil
	}
	if l.unready == nil {
		l.changes = append(l.changes, l.PlanGuard(l.want.Service)...)
	}
	l.restart = l.Stale(ctx, l.want, repairing)
	if l.Action == ActionRestart && !l.restarted && l.restart == "" {
		l.restart = "the action asks for it"
	}
	if l.restart == "" || (!l.restartsItself() && l.CanDefineLive(l.want.Service)) {
		l.changes = append(l.changes, l.define...)
	}
	return nil
}

func (l *look) restartsItself() bool { return l.AutoRestart || l.Action == ActionRestart }

// checkPeerURLs refuses a peer URL that only the flag would know of: the member
// would start, and its peers would go on dialling the old one.
func (l *look) checkPeerURLs() error {
	sorted := func(urls []string) []string { return slices.Sorted(slices.Values(urls)) }
	const setting = "initial_advertise_peer_urls"
	has, want := sorted(member.URLs(l.Actual, setting)), sorted(member.URLs(l.Settings, setting))
	if !l.HasData || !l.Exists() || slices.Equal(has, want) {
		return nil
	}
	id := "ID"
	for _, p := range l.survey().Peers {
		if l.survey().Listed && slices.Equal(sorted(p.PeerURLs), want) {
			return nil
		} else if p.Self && p.ID != 0 {
			id = fmt.Sprintf("%x", p.ID)
		}
	}
	return change.Refuse("the peer URL would change from %s to %s, but the cluster's member list keeps the old one. Run `etcdctl member update %s --peer-urls=%s`, then apply again; etcd_cluster does this by itself",
		strings.Join(has, ","), strings.Join(want, ","), id, strings.Join(want, ","))
}

func (l *look) planStart(ctx context.Context) error {
	service := l.want.Service
	hasData, err := member.HasData(ctx, l.Machine, service)
	if err != nil {
		return err
	}
	start := change.Change{Summary: "start " + service.Unit, Do: func(ctx context.Context) error { return l.Start(ctx, service) }}
	if !hasData && !l.access.Proxy {
		if start, err = l.planEmptyStart(ctx, start); err != nil {
			return err
		}
	}
	do := start.Do
	start.Do = func(ctx context.Context) error {
		err := do(ctx)
		l.restarted = true
		l.starting.Store(err == nil)
		return err
	}
	l.changes, l.starts = append(append(l.changes, l.define...), start), true
	return nil
}

// planEmptyStart lets a member start without data only where that cannot found
// its cluster a second time, or bring back a voter that has forgotten its votes.
func (l *look) planEmptyStart(ctx context.Context, start change.Change) (change.Change, error) {
	view, service := l.survey(), l.want.Service
	self := view.Self()
	switch {
	case view.Listed && self != nil && self.Name == "":
		joining, err := l.Render(ctx, l.want.Etcd, JoinSettings(l.Settings, view), nil)
		if err != nil {
			return start, err
		}
		service, l.joins = joining.Service, true
		start.Summary += " as the new member that its cluster awaits"
	case view.Listed && self != nil && self.Served():
		return start, change.Refuse("%s has no data in %s, but its cluster knows it as member %x, which has served. If the disk is not mounted, mount it. Otherwise run `etcdctl member remove %x` and `etcdctl member add %s --peer-urls=%s`, then apply again",
			l.NodeName(), service.DataDir, self.ID, self.ID, l.NodeName(), strings.Join(self.PeerURLs, ","))
	case !l.State.Guarded:
		return start, nil
	case l.Refound:
		start.Summary += " on an empty data directory, as --refound asks"
	default:
		return start, change.Refuse("%s has served before, and its data directory %s is now empty; starting it could found a second, empty cluster. If the disk is not mounted, mount it. If its cluster lives on, remove the member and add it again with etcdctl. Otherwise restore a snapshot, or start afresh with --refound %s",
			l.NodeName(), service.DataDir, l.Name)
	}
	start.Do = func(ctx context.Context) error {
		if err := errors.Join(l.Stop(ctx), l.SetAside(ctx)); err != nil {
			return err
		}
		// The guard stays until the definition is the one that may start empty.
		if err := l.Redefine(ctx, service); err != nil {
			return err
		}
		if err := l.Guard(ctx, service, false); err != nil {
			return err
		}
		return l.Start(ctx, service)
	}
	return start, nil
}

// JoinSettings are a new member's, with the list that etcd insists on.
func JoinSettings(s flags.Settings, view member.View) flags.Settings {
	var entries []string
	for _, p := range view.Peers {
		name := p.Label()
		if p.Self {
			name = s.Text("name")
		} else if name == s.Text("name") || slices.ContainsFunc(entries, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			// etcd would merge two members of one name, as there are during a move.
			name = fmt.Sprintf("%x", p.ID)
		}
		for _, u := range p.PeerURLs {
			entries = append(entries, name+"="+u)
		}
	}
	return s.Without("force_new_cluster").With("initial_cluster", strings.Join(entries, ",")).With("initial_cluster_state", "existing")
}

// planForce gives force_new_cluster its one effect.
func (l *look) planForce(ctx context.Context) (bool, error) {
	switch {
	case !l.Settings.Bool("force_new_cluster"):
		return false, nil
	case !l.HasData || (l.Description != nil && l.Description.Forced) || (l.State.Running && l.unready == nil && l.survey().Size() == 1):
		l.notef(change.Warning, "force_new_cluster has nothing to do, and is not passed to etcd: remove it from the files")
		return false, nil
	}
	view := l.survey()
	view.Examine(ctx, l.access)
	if view.Voters(func(p member.Peer) bool { return p.Serves }) > 0 && view.Size() > 1 {
		return false, change.Refuse("force_new_cluster would split a cluster that has a quorum: remove it from the files")
	}
	forced, err := l.Render(ctx, l.want.Etcd, l.Settings, nil)
	if err != nil {
		return false, err
	}
	l.unready = nil
	l.changes = append(l.changes, change.Change{
		Summary: "start " + forced.Unit + " once with force_new_cluster, as the only member of its cluster",
		Diff:    l.RestartDiff(l.want.Service, l.define),
		Do:      func(ctx context.Context) error { return l.ForceNew(ctx, forced.Service, l.want.Service) },
	})
	return true, nil
}

func (l *look) planRemoval(ctx context.Context, destroying, deleteData bool) error {
	removal, err := l.Site.PlanRemoval(ctx, l.Member, destroying, deleteData)
	l.changes, l.afterwards = removal.Stop, removal.Afterwards
	if !deleteData && len(l.changes) > 0 && l.HasData {
		l.notef(change.Remark, "the data in %s is kept", l.Has.DataDir)
	}
	return err
}
