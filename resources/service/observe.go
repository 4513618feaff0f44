package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/preflight"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// observation is one observation of a service, and what follows from it for that
// service alone.
type observation struct {
	service *Service
	member  *member.Instance
	desired member.Desired
	access  probe.Access
	// peers asks the member's peers, at most once.
	peers func() probe.View
	// unready is why a running member does not serve.
	unready error

	err   error
	notes change.Notes
	// changes run beside the other members', and afterwards once all those are done.
	changes, afterwards []change.Change
	starts              bool
	// joins is true when the member starts with the live cluster's member list.
	joins bool
	// restart is why the member needs one, and define what it writes on the way.
	restart string
	define  []change.Change
}

func (s *Service) observe(ctx context.Context) *observation {
	l := &observation{service: s}
	if l.member, l.err = member.Observe(ctx, s.Site.Machine, s.Spec); l.err != nil {
		return l
	}
	seen := l.member.CurrentSettings
	if !l.member.State.Running {
		seen = l.member.Spec.Settings
	}
	l.access = l.member.Access(ctx, seen)
	l.peers = sync.OnceValue(func() probe.View { return probe.Peers(ctx, l.access, seen, l.member.State.Running) })
	switch s.Action {
	case spec.ActionDelete:
		l.err = l.planRemoval(ctx, false, false)
	case spec.ActionStop:
		l.changes, l.err = l.member.PlanStop(), l.member.Refusal
		if l.member.Spec.MayInstall {
			_, l.err = l.planInstall(ctx)
		}
	case spec.ActionCreate:
		_, l.err = l.planInstall(ctx)
	default:
		l.err = l.planRunning(ctx)
	}
	return l
}

func (l *observation) planInstall(ctx context.Context) (providers.Etcd, error) {
	etcd, plan, err := l.member.Install(ctx, func() *semver.Version {
		if servers, _ := l.peers().Versions(); len(servers) > 0 {
			oldest := slices.MinFunc(servers, semver.Version.Compare)
			return &oldest
		}
		return nil
	})
	l.changes, l.notes = append(l.changes, plan.Changes...), append(l.notes, plan.Notes...)
	return etcd, err
}

func (l *observation) planRunning(ctx context.Context) error {
	ready := make(chan error, 1)
	if l.member.State.Running {
		go func() { ready <- probe.Health(ctx, l.access, l.member.CurrentSettings) }()
	}
	etcd, err := l.planInstall(ctx)
	if err != nil {
		return err
	}
	repairing := len(l.changes) > 0
	l.member.KeepPrevious()
	if l.desired, err = l.member.Render(ctx, etcd, l.member.Spec.Settings.Without("force_new_cluster"), nil); err != nil {
		return err
	}
	l.notes = append(l.notes, l.desired.Notes...)
	if err := l.checkPeerURLs(); err != nil {
		return err
	}
	if l.define, err = l.member.Define(ctx, l.desired.Service); err != nil {
		return err
	}
	if !l.member.State.Defined || l.member.State.Foreign {
		l.notes.Addf(change.Remark, "%s", l.member.Choice.Explain(etcd.Version))
	}
	if l.member.State.Running {
		l.unready = <-ready
	}
	if errors.Is(l.unready, host.ErrDialForbidden) {
		// The member may well serve, and nothing that is done to it could be checked.
		return l.unready
	}
	if !l.member.State.Running {
		if err := l.checkStart(ctx); err != nil {
			return err
		}
	}
	if forced, err := l.planForce(ctx); err != nil {
		return err
	} else if forced && l.member.State.Running {
		return l.checkStart(ctx)
	} else if forced {
		return nil
	}
	if !l.member.State.Running {
		return l.planStart(ctx)
	}
	if !l.member.HasData && l.member.State.Guarded {
		l.notes.Addf(change.Warning, "%s runs, but its data in %s is gone: take a snapshot now with `"+hint.Save+" "+hint.File+" FILE`, "+
			"since it will not start again", l.member.Current.Unit, l.member.Current.DataDir)
		l.define = nil
		return nil
	}
	if l.unready == nil {
		l.changes = append(l.changes, l.member.PlanGuard(l.desired.Service)...)
	}
	l.restart = l.member.Stale(ctx, l.desired, repairing)
	if l.service.Action == spec.ActionRestart && !l.service.restarted && l.restart == "" {
		l.restart = "the action asks for it"
	}
	// With auto_restart off, the operator's restart uses the definition that is written now.
	if l.restart != "" && (l.restartsItself() || len(l.define) > 0) {
		err = l.checkStart(ctx)
	} else {
		err = preflight.CheckWrites(ctx, l.member.Machine, preflight.Written(l.define))
	}
	if l.restart == "" || (!l.restartsItself() && l.member.CanDefineLive(l.desired.Service)) {
		l.changes = append(l.changes, l.define...)
	}
	return err
}

func (l *observation) restartsItself() bool {
	return l.member.Spec.AutoRestart || l.service.Action == spec.ActionRestart
}

// checkPeerURLs refuses a peer URL that only the flag would know of: the member
// would start, and its peers would go on connecting to the old one.
func (l *observation) checkPeerURLs() error {
	sorted := func(urls []string) []string { return slices.Sorted(slices.Values(urls)) }
	const setting = "initial_advertise_peer_urls"
	current, desired := sorted(l.member.CurrentSettings.URLs(setting)), sorted(l.member.Spec.Settings.URLs(setting))
	if !l.member.HasData || !l.member.Exists() || slices.Equal(current, desired) {
		return nil
	}
	id := "ID"
	for _, p := range l.peers().Peers {
		if l.peers().Listed && slices.Equal(sorted(p.PeerURLs), desired) {
			return nil
		} else if p.Self && p.ID != 0 {
			id = fmt.Sprintf("%x", p.ID)
		}
	}
	return change.Refuse("the peer URL would change from %s to %s, but the cluster's member list keeps the old one. "+
		"Run `etcdctl member update %s --peer-urls=%s`, then apply again; etcd_cluster does this by itself",
		strings.Join(current, ","), strings.Join(desired, ","), id, strings.Join(desired, ","))
}

func (l *observation) planRemoval(ctx context.Context, destroying, deleteData bool) error {
	removal, err := l.service.Site.PlanRemoval(ctx, l.member, destroying, deleteData)
	l.changes, l.afterwards = removal.Stop, removal.Afterwards
	if !deleteData && len(l.changes) > 0 && l.member.HasData {
		l.notes.Addf(change.Remark, "the data in %s is kept", l.member.Current.DataDir)
	}
	return err
}

// checkVersions refuses a version that a member's cluster or data cannot take.
func (g *Group) checkVersions(ctx context.Context, observed []*observation) {
	observed = slices.DeleteFunc(slices.Clone(observed), func(l *observation) bool { return l.err != nil || !l.service.runs() || l.access.Proxy })
	parallel.Each(observed, func(_ int, l *observation) {
		if current := l.member.Version(); current != nil && *current == l.desired.Version && l.member.HasData {
			return
		}
		if l.err = versionsAround(l, observed).Check(l.desired.Version); l.err == nil {
			var notes []change.Note
			notes, l.err = l.service.dataCheck.Run(ctx, l.member, l.access, l.desired.Version)
			l.notes = append(l.notes, notes...)
		}
	})
}

// versionsAround gathers what the members run, or for those that are stopped and
// declared, what they last ran.
func versionsAround(l *observation, group []*observation) planner.Versions {
	view := l.peers()
	v := planner.Versions{Complete: true, Uncoordinated: true}
	v.Members, v.Cluster = view.Versions()
	last := func(other *observation) bool {
		current := other.member.Version()
		if current != nil && other.member.HasData {
			v.Members = append(v.Members, *current)
		}
		return current != nil && other.member.HasData
	}
	if view.Self() == nil {
		last(l)
	}
	for _, p := range view.Peers {
		if p.Unreachable == nil {
			continue
		}
		at := slices.IndexFunc(group, func(other *observation) bool { return other.service.is(p) })
		if at < 0 || !last(group[at]) {
			v.Complete = false
		}
	}
	if !l.member.HasData && !slices.ContainsFunc(view.Peers, func(p probe.Peer) bool { return p.Served() }) {
		// The members of a new cluster have no level yet, and only need to be within a minor of one another.
		v.Cluster = nil
		v.Members = slices.DeleteFunc(v.Members, func(current semver.Version) bool { return l.desired.Version.Minor+1 == current.Minor })
	}
	return v
}
