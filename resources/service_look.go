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
	"github.com/etcdform/etcdform/internal/host"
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
	if errors.Is(l.unready, host.ErrDialForbidden) {
		// The member may well serve, and nothing that is done to it could be checked.
		return l.unready
	}
	if forced, err := l.planForce(ctx); forced || err != nil {
		return err
	}
	if !l.State.Running {
		return l.planStart(ctx)
	}
	if !l.HasData && l.State.Guarded {
		l.notef(change.Warning, "%s runs, but its data in %s is gone: take a snapshot now with `etcdform snapshot save --file FILE`, since it will not start again", l.Has.Unit, l.Has.DataDir)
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

func (l *look) planRemoval(ctx context.Context, destroying, deleteData bool) error {
	removal, err := l.Site.PlanRemoval(ctx, l.Member, destroying, deleteData)
	l.changes, l.afterwards = removal.Stop, removal.Afterwards
	if !deleteData && len(l.changes) > 0 && l.HasData {
		l.notef(change.Remark, "the data in %s is kept", l.Has.DataDir)
	}
	return err
}
