package service

import (
	"context"
	"errors"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/providers"
)

func (l *observation) planStart(ctx context.Context) error {
	service := l.desired.Service
	hasData, err := providers.HasData(ctx, l.member.Machine, service)
	if err != nil {
		return err
	}
	start := change.Change{Kind: change.Start, Subject: service.Unit, Summary: "start " + service.Unit, Do: func(ctx context.Context) error { return l.member.Start(ctx, service) }}
	if !hasData && !l.access.Proxy {
		if start, err = l.planEmptyStart(ctx, start); err != nil {
			return err
		}
		if start.Kind = change.Bootstrap; l.joins {
			start.Kind = change.Join
		}
	}
	do := start.Do
	start.Do = func(ctx context.Context) error {
		err := do(ctx)
		l.service.restarted = true
		l.service.starting.Store(err == nil)
		return err
	}
	l.changes, l.starts = append(append(l.changes, l.define...), start), true
	return nil
}

// planEmptyStart lets a member start without data only where that cannot create
// its cluster a second time, or bring back a voter that has forgotten its votes.
func (l *observation) planEmptyStart(ctx context.Context, start change.Change) (change.Change, error) {
	view, service := l.peers(), l.desired.Service
	self := view.Self()
	switch {
	case view.Listed && self != nil && self.Name == "":
		joining, err := l.member.Render(ctx, l.desired.Etcd, probe.JoinSettings(l.member.Spec.Settings, view), nil)
		if err != nil {
			return start, err
		}
		service, l.joins = joining.Service, true
		start.Summary += " as the new member that its cluster awaits"
	case view.Listed && self != nil && self.Served():
		return start, errDataMissing
	case !l.member.State.Guarded:
		return start, nil
	case l.service.RecreateEmpty:
		start.Summary += " on an empty data directory, as " + hint.RecreateEmpty + " asks"
	default:
		return start, errDataMissing
	}
	start.Do = func(ctx context.Context) error {
		if err := errors.Join(l.member.Stop(ctx), l.member.RenameData(ctx, service)); err != nil {
			return err
		}
		// The guard stays until the definition is the one that may start empty.
		if err := l.member.Redefine(ctx, service); err != nil {
			return err
		}
		if err := l.member.Guard(ctx, service, false); err != nil {
			return err
		}
		return l.member.Start(ctx, service)
	}
	return start, nil
}

// planForce gives force_new_cluster its one effect.
func (l *observation) planForce(ctx context.Context) (bool, error) {
	switch {
	case !l.member.Spec.Settings.Bool("force_new_cluster"):
		return false, nil
	case !l.member.HasData || (l.member.Description != nil && l.member.Description.Forced) || (l.member.State.Running && l.unready == nil && l.peers().Size() == 1):
		l.notef(change.Warning, "force_new_cluster has nothing to do, and is not passed to etcd: remove it from the files")
		return false, nil
	}
	view := l.peers().WithServing(ctx, l.access)
	if view.HasQuorum() && view.Size() > 1 {
		return false, change.Refuse("force_new_cluster would split a cluster that has a quorum: remove it from the files")
	}
	forced, err := l.member.Render(ctx, l.desired.Etcd, l.member.Spec.Settings, nil)
	if err != nil {
		return false, err
	}
	l.unready = nil
	l.changes = append(l.changes, change.Change{
		Kind: change.ForceNewCluster, Subject: forced.Unit,
		Summary: "start " + forced.Unit + " once with force_new_cluster, as the only member of its cluster",
		Diff:    l.member.RestartDiff(l.desired.Service, l.define),
		Do:      func(ctx context.Context) error { return l.member.ForceNew(ctx, forced.Service, l.desired.Service) },
	})
	return true, nil
}
