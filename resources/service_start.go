package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
)

func (l *look) planStart(ctx context.Context) error {
	service := l.want.Service
	hasData, err := providers.HasData(ctx, l.Machine, service)
	if err != nil {
		return err
	}
	start := change.Change{Summary: "start " + service.Unit, Do: func(ctx context.Context) error { return l.Start(ctx, service) }}
	if !hasData && !l.access.Proxy {
		if start, err = l.planEmptyStart(ctx, start); err != nil {
			return err
		}
		start.Founds = !l.joins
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
		return start, errDataMissing
	case !l.State.Guarded:
		return start, nil
	case l.Refound:
		start.Summary += " on an empty data directory, as --refound asks"
	default:
		return start, errDataMissing
	}
	start.Do = func(ctx context.Context) error {
		if err := errors.Join(l.Stop(ctx), l.SetAside(ctx, service)); err != nil {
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
