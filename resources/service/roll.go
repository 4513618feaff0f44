package service

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/spec"
)

func (g *Group) planRestarts(ctx context.Context, plan *change.Plan, observed []*observation) {
	var pending []*observation
	for _, l := range observed {
		if l.restart != "" && l.restartsItself() {
			pending = append(pending, l)
		} else if l.restart != "" {
			plan.Fail(l.service.Address, change.RestartPending.Errorf(change.Waiting, `a restart of %s is pending (%s), `+
				`and auto_restart is false: restart it yourself, or apply action = "restart"`, l.member.Current.Unit, l.restart))
		}
	}
	type step struct {
		of     *observation
		leads  bool
		margin string
		err    error
	}
	steps := parallel.Map(pending, func(l *observation) step {
		s := step{of: l}
		if l.access.Proxy {
			return s
		} else if l.unready == nil {
			status, err := probe.StatusAt(ctx, l.access.Client)
			s.leads = err == nil && status.Leader == status.Header.MemberId
		}
		s.margin, s.err = l.forecast(ctx, observed)
		return s
	})
	planner.SortForRoll(steps, func(s step) (bool, bool) { return s.of.unready == nil, s.leads })
	for _, s := range steps {
		l := s.of
		if s.err != nil {
			plan.Fail(l.service.Address, s.err)
			continue
		}
		plan.Add(l.service.Address, "", change.Change{
			Kind: change.Restart, Subject: l.desired.Unit,
			Summary:  fmt.Sprintf("restart %s: %s%s", l.desired.Unit, l.restart, s.margin),
			Diff:     l.member.RestartDiff(l.desired.Service, l.define),
			Disrupts: true,
			Do:       func(ctx context.Context) error { return g.restart(ctx, l) },
		})
	}
}

func (l *observation) probe(ctx context.Context) probe.View {
	return probe.Peers(ctx, l.access, l.member.CurrentSettings, true).WithServing(ctx, l.access)
}

func mayRestart(view probe.View) (planner.Margin, error) {
	margin, err := view.MayTakeAway(planner.ToRestart, nil)
	if err != nil {
		err = fmt.Errorf("%w. The restart stays pending: bring back each member that is down, then apply again", err)
	}
	return margin, err
}

// willServe reports whether the member serves when the run has made its starts, stops and repairs.
func (l *observation) willServe(servesNow bool) bool {
	stops := l.service.Action == spec.ActionStop || l.service.Action == spec.ActionDelete
	return !stops && (servesNow || l.starts || (l.unready != nil && l.restart != "" && l.restartsItself()))
}

// forecast says what a restart will cost, or why it cannot happen.
func (l *observation) forecast(ctx context.Context, group []*observation) (string, error) {
	view := l.probe(ctx)
	if !view.HasQuorum() {
		return " (the cluster has no quorum now)", nil
	}
	lock := probe.OpenRestartLock(view, l.access)
	defer lock.Close(ctx)
	holder, err := lock.Holder(ctx)
	if change.ClassOf(err) == change.Held {
		return "", err
	} else if holder != "" {
		return " (after " + holder + ")", nil
	}
	if _, err := mayRestart(view); err != nil {
		// Another host's restart may have ended just now.
		view = l.probe(ctx)
	}
	serves := func(p probe.Peer) bool { return p.Serves }
	enough := view.Voters(serves) >= view.Quorum()
	for i, p := range view.Peers {
		if at := slices.IndexFunc(group, func(other *observation) bool { return other != l && other.service.is(p) }); at >= 0 {
			view.Peers[i].Serves = group[at].willServe(p.Serves)
		}
	}
	if enough && view.Voters(serves) < view.Quorum() {
		return " (the cluster has no quorum by then)", nil
	}
	margin, err := mayRestart(view)
	if err == nil {
		return " " + margin.String(), nil
	} else if holder, _ := lock.Holder(ctx); holder != "" {
		return " (after " + holder + ")", nil
	}
	return "", err
}

// recoveryTime is how long a cluster gets to show that it can spare a member, as
// after another host's restart.
const recoveryTime = 5 * time.Second

func (g *Group) restart(ctx context.Context, l *observation) error {
	wait := g.waitOptions(l.service)
	var view probe.View
	if !l.access.Proxy {
		view = l.probe(ctx)
	}
	if view.HasQuorum() {
		lock := probe.OpenRestartLock(view, l.access)
		defer lock.Close(ctx)
		machine, _ := os.Hostname()
		holder := fmt.Sprintf("the restart of %s from %s", l.member.Spec.NodeName(), machine)
		if err := lock.Take(ctx, holder, time.Duration(view.Size())*l.member.Spec.Timeout+time.Minute); err != nil {
			return err
		}
		err := change.Poll(ctx, recoveryTime, func() (bool, error) {
			view = l.probe(ctx)
			if view.Self() == nil || !view.HasQuorum() {
				return false, change.Errorf(change.Held, "the restart stays pending, since the cluster stopped answering just before it")
			}
			_, err := mayRestart(view)
			return err == nil, err
		})
		if err != nil {
			return err
		}
		// Its peers are there, so a member that does not come back has failed.
		wait = member.WaitOptions{}
	} else {
		wait.GiveUpEarly = wait.GiveUpEarly || slices.ContainsFunc(g.Services, func(s *Service) bool { return s != l.service && !s.restarted })
	}
	from := l.member.Version()
	err := l.member.Restart(ctx, l.desired.Service, wait, member.Checks{})
	l.service.restarted = true
	if change.ClassOf(err) == change.Waiting {
		// The next observation reports that, unless a later restart brings the quorum.
		return nil
	} else if err != nil || from == nil || from.Minor >= l.desired.Version.Minor || l.access.Proxy {
		return err
	}
	if slices.ContainsFunc(view.Peers, func(p probe.Peer) bool {
		return !p.Self && (p.Unreachable != nil || p.Versions.Server.Minor < l.desired.Version.Minor)
	}) {
		return nil
	}
	return probe.AwaitClusterVersion(ctx, l.member.Access(ctx, member.SettingsOf(l.desired.Service)).Peer, l.desired.Version, l.member.Spec.Timeout)
}
