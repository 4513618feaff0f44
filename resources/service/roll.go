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
	"github.com/etcdform/etcdform/internal/probe"
)

// planRestarts orders the restarts: members that do not serve, since they cost
// nothing, then followers, then the leader, so that leadership moves once.
func (g *Group) planRestarts(ctx context.Context, plan *change.Plan, observed []*observation) {
	var pending []*observation
	for _, l := range observed {
		if l.restart != "" && l.restartsItself() {
			pending = append(pending, l)
		} else if l.restart != "" {
			plan.Fail(l.service.Address, change.PendingRestart(`a restart of %s is pending (%s), and auto_restart is false: restart it yourself, or apply action = "restart"`, l.member.Current.Unit, l.restart))
		}
	}
	type step struct {
		*observation
		rank   int
		margin string
		err    error
	}
	steps := parallel.Map(pending, func(l *observation) step {
		s := step{observation: l, rank: 1}
		if l.unready != nil {
			s.rank = 0
		} else if !l.access.Proxy && probe.Leads(ctx, l.access.Client) {
			s.rank = 2
		}
		s.margin, s.err = l.forecast(ctx, observed)
		return s
	})
	slices.SortStableFunc(steps, func(a, b step) int { return a.rank - b.rank })
	for _, s := range steps {
		if s.err != nil {
			plan.Fail(s.service.Address, s.err)
			continue
		}
		plan.Add(s.service.Address, "", change.Change{
			Summary:  fmt.Sprintf("restart %s: %s%s", s.desired.Unit, s.restart, s.margin),
			Diff:     s.member.RestartDiff(s.desired.Service, s.define),
			Disrupts: true,
			Do:       func(ctx context.Context) error { return g.restart(ctx, s.observation) },
		})
	}
}

func (l *observation) probe(ctx context.Context) probe.View {
	view := probe.Peers(ctx, l.access, l.member.CurrentSettings, true)
	view.ProbeClientPorts(ctx, l.access)
	return view
}

// forecast says what a restart will cost, or why it cannot happen. Members that
// this run repairs first are counted as serving.
func (l *observation) forecast(ctx context.Context, group []*observation) (margin string, err error) {
	if l.access.Proxy {
		return "", nil
	}
	view := l.probe(ctx)
	serving := view.Voters(func(p probe.Peer) bool { return p.Serves })
	if serving == 0 {
		return " (the cluster has no quorum now)", nil
	}
	turn := probe.OpenRestartLock(view, l.access)
	defer turn.Close(ctx)
	holder, err := turn.Holder(ctx)
	if change.ClassOf(err) == change.Held {
		return "", err
	} else if holder != "" {
		return " (after " + holder + ")", nil
	}
	if _, err := view.Spare(); err != nil {
		// Another host's restart may have ended just now.
		view = l.probe(ctx)
	}
	for i, p := range view.Peers {
		view.Peers[i].Serves = p.Serves || slices.ContainsFunc(group, func(other *observation) bool {
			return other != l && other.service.is(p) && (other.starts || (other.unready != nil && other.restart != "" && other.restartsItself()))
		})
	}
	pauses, err := view.Spare()
	if err != nil {
		if holder, _ := turn.Holder(ctx); holder != "" {
			return " (after " + holder + ")", nil
		}
		return "", err
	} else if pauses {
		return fmt.Sprintf(" (a cluster of %d pauses meanwhile)", view.Size()), nil
	}
	return fmt.Sprintf(" (%d of %d voters stay up, %d needed)", view.Voters(func(p probe.Peer) bool { return p.Serves && !p.Self }), view.Size(), view.Quorum()), nil
}

// recoveryTime is how long a cluster gets to show that it can spare a member, as
// after another host's restart.
const recoveryTime = 5 * time.Second

func (g *Group) restart(ctx context.Context, l *observation) error {
	patience := g.waitOptions(l.service)
	var view probe.View
	if !l.access.Proxy {
		view = l.probe(ctx)
	}
	if view.Voters(func(p probe.Peer) bool { return p.Serves }) > 0 {
		turn := probe.OpenRestartLock(view, l.access)
		defer turn.Close(ctx)
		machine, _ := os.Hostname()
		if err := turn.Take(ctx, fmt.Sprintf("the restart of %s from %s", l.member.Spec.NodeName(), machine), time.Duration(view.Size())*l.member.Spec.Timeout+time.Minute); err != nil {
			return err
		}
		err := change.Poll(ctx, recoveryTime, func() (bool, error) {
			view = l.probe(ctx)
			if view.Self() == nil || view.Voters(func(p probe.Peer) bool { return p.Serves }) == 0 {
				return false, change.Errorf(change.Held, "the restart stays pending, since the cluster stopped answering just before it")
			}
			_, err := view.Spare()
			return err == nil, err
		})
		if err != nil {
			return err
		}
		// Its peers are there, so a member that does not come back has failed.
		patience = member.WaitOptions{}
	} else {
		patience.GiveUpEarly = patience.GiveUpEarly || slices.ContainsFunc(g.Services, func(s *Service) bool { return s != l.service && !s.restarted })
	}
	from := l.member.Version()
	err := l.member.Restart(ctx, l.desired.Service, patience)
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
