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
	for _, o := range observed {
		if o.restart != "" && o.restartsItself() {
			pending = append(pending, o)
		} else if o.restart != "" {
			plan.Fail(o.service.Address, change.RestartPending.Errorf(change.Waiting, `a restart of %s is pending (%s), `+
				`and auto_restart is false: restart it yourself, or apply action = "restart"`, o.member.Current.Unit, o.restart))
		}
	}
	type step struct {
		of     *observation
		leads  bool
		margin string
		err    error
	}
	steps := parallel.Map(pending, func(o *observation) step {
		s := step{of: o}
		if o.access.Proxy {
			return s
		} else if o.unready == nil {
			status, err := probe.StatusAt(ctx, o.access.Client)
			s.leads = err == nil && status.Leader == status.Header.MemberId
		}
		s.margin, s.err = o.forecast(ctx, observed)
		return s
	})
	planner.SortForRoll(steps, func(s step) (bool, bool) { return s.of.unready == nil, s.leads })
	for _, s := range steps {
		o := s.of
		if s.err != nil {
			plan.Fail(o.service.Address, s.err)
			continue
		}
		plan.Add(o.service.Address, "", change.Change{
			Kind: change.Restart, Subject: o.desired.Unit,
			Summary:  fmt.Sprintf("restart %s: %s%s", o.desired.Unit, o.restart, s.margin),
			Diff:     o.member.RestartDiff(o.desired.Service, o.define),
			Disrupts: true,
			Do:       func(ctx context.Context) error { return g.restart(ctx, o) },
		})
	}
}

func (o *observation) probe(ctx context.Context) probe.View {
	return probe.Peers(ctx, o.access, o.member.CurrentSettings, true).WithServing(ctx, o.access)
}

func mayRestart(view probe.View) (planner.Margin, error) {
	margin, err := view.MayTakeAway(planner.ToRestart, nil)
	if err != nil {
		err = fmt.Errorf("%w. The restart stays pending: bring back each member that is down, then apply again", err)
	}
	return margin, err
}

// willServe reports whether the member serves when the run has made its starts, stops and repairs.
func (o *observation) willServe(servesNow bool) bool {
	stops := o.service.Action == spec.ActionStop || o.service.Action == spec.ActionDelete
	return !stops && (servesNow || o.starts || (o.unready != nil && o.restart != "" && o.restartsItself()))
}

// forecast says what a restart will cost, or why it cannot happen.
func (o *observation) forecast(ctx context.Context, group []*observation) (string, error) {
	view := o.probe(ctx)
	if !view.HasQuorum() {
		return " (the cluster has no quorum now)", nil
	}
	lock := probe.OpenRestartLock(view, o.access)
	defer lock.Close(ctx)
	holder, err := lock.Holder(ctx)
	if change.ClassOf(err) == change.Held {
		return "", err
	} else if holder != "" {
		return " (after " + holder + ")", nil
	}
	if _, err := mayRestart(view); err != nil {
		// Another host's restart may have ended just now.
		view = o.probe(ctx)
	}
	serves := func(p probe.Peer) bool { return p.Serves }
	enough := view.Voters(serves) >= view.Quorum()
	for i, p := range view.Peers {
		if at := slices.IndexFunc(group, func(other *observation) bool { return other != o && other.service.is(p) }); at >= 0 {
			view.Peers[i].Serves = group[at].willServe(p.Serves)
		}
	}
	if enough && view.Voters(serves) < view.Quorum() {
		return " (the cluster has no quorum by then)", nil
	}
	margin, err := mayRestart(view)
	if err == nil {
		return " " + margin.String(), nil
	}
	if holder, _ := lock.Holder(ctx); holder != "" {
		return " (after " + holder + ")", nil
	}
	return "", err
}

// recoveryTime is how long a cluster gets to show that it can spare a member, as
// after another host's restart.
const recoveryTime = 5 * time.Second

func (g *Group) restart(ctx context.Context, o *observation) error {
	wait := g.waitOptions(o.service)
	var view probe.View
	if !o.access.Proxy {
		view = o.probe(ctx)
	}
	if view.HasQuorum() {
		lock := probe.OpenRestartLock(view, o.access)
		defer lock.Close(ctx)
		machine, _ := os.Hostname()
		holder := fmt.Sprintf("the restart of %s from %s", o.member.Spec.NodeName(), machine)
		if err := lock.Take(ctx, holder, time.Duration(view.Size())*o.member.Spec.Timeout+time.Minute); err != nil {
			return err
		}
		err := change.Poll(ctx, recoveryTime, func() (bool, error) {
			view = o.probe(ctx)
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
		wait.GiveUpEarly = wait.GiveUpEarly || slices.ContainsFunc(g.Services, func(s *Service) bool { return s != o.service && !s.restarted })
	}
	from := o.member.Version()
	err := o.member.Restart(ctx, o.desired.Service, wait, member.Checks{})
	o.service.restarted = true
	if change.ClassOf(err) == change.Waiting {
		// The next observation reports that, unless a later restart brings the quorum.
		return nil
	} else if err != nil || from == nil || from.Minor >= o.desired.Version.Minor || o.access.Proxy {
		return err
	}
	if slices.ContainsFunc(view.Peers, func(p probe.Peer) bool {
		return !p.Self && (p.Unreachable != nil || p.Versions.Server.Minor < o.desired.Version.Minor)
	}) {
		return nil
	}
	return probe.AwaitClusterVersion(ctx, o.member.Access(ctx, o.desired.Service.Settings()).Peer, o.desired.Version, o.member.Spec.Timeout)
}
