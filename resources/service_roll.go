package resources

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
)

// planRestarts orders the restarts: members that do not serve, since they cost
// nothing, then followers, then the leader, so that leadership moves once.
func (g *Services) planRestarts(ctx context.Context, plan *change.Plan, looks []*look) {
	var pending []*look
	for _, l := range looks {
		if l.restart != "" && l.restartsItself() {
			pending = append(pending, l)
		} else if l.restart != "" {
			plan.Fail(l.Address, change.PendingRestart(`a restart of %s is pending (%s), and auto_restart is false: restart it yourself, or apply action = "restart"`, l.Has.Unit, l.restart))
		}
	}
	type step struct {
		*look
		rank   int
		margin string
		err    error
	}
	steps := each(pending, func(l *look) step {
		s := step{look: l, rank: 1}
		if l.unready != nil {
			s.rank = 0
		} else if !l.access.Proxy && member.Leads(ctx, l.access.Client) {
			s.rank = 2
		}
		s.margin, s.err = l.forecast(ctx, looks)
		return s
	})
	slices.SortStableFunc(steps, func(a, b step) int { return a.rank - b.rank })
	for _, s := range steps {
		if s.err != nil {
			plan.Fail(s.Address, s.err)
			continue
		}
		plan.Add(s.Address, "", change.Change{
			Summary:  fmt.Sprintf("restart %s: %s%s", s.want.Unit, s.restart, s.margin),
			Diff:     s.RestartDiff(s.want.Service, s.define),
			Disrupts: true,
			Do:       func(ctx context.Context) error { return g.restart(ctx, s.look) },
		})
	}
}

func (l *look) examine(ctx context.Context) member.View {
	view := member.Survey(ctx, l.access, l.Actual, true)
	view.Examine(ctx, l.access)
	return view
}

// forecast says what a restart will cost, or why it cannot happen. Members that
// this run repairs first are counted as serving.
func (l *look) forecast(ctx context.Context, group []*look) (margin string, err error) {
	if l.access.Proxy {
		return "", nil
	}
	view := l.examine(ctx)
	serving := view.Voters(func(p member.Peer) bool { return p.Serves })
	if serving == 0 {
		return " (the cluster has no quorum now)", nil
	}
	turn := member.OpenTurn(view, l.access)
	defer turn.Close(ctx)
	holder, err := turn.Holder(ctx)
	if change.ClassOf(err) == change.Held {
		return "", err
	} else if holder != "" {
		return " (after " + holder + ")", nil
	}
	if _, err := view.Spare(); err != nil {
		// Another host's restart may have ended just now.
		view = l.examine(ctx)
	}
	for i, p := range view.Peers {
		view.Peers[i].Serves = p.Serves || slices.ContainsFunc(group, func(other *look) bool {
			return other != l && other.is(p) && (other.starts || (other.unready != nil && other.restart != "" && other.restartsItself()))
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
	return fmt.Sprintf(" (%d of %d voters stay up, %d needed)", view.Voters(func(p member.Peer) bool { return p.Serves && !p.Self }), view.Size(), view.Quorum()), nil
}

// settleTime is how long a cluster gets to show that it can spare a member, as
// after another host's restart.
const settleTime = 5 * time.Second

func (g *Services) restart(ctx context.Context, l *look) error {
	patience := g.patience(l.Service)
	var view member.View
	if !l.access.Proxy {
		view = l.examine(ctx)
	}
	if view.Voters(func(p member.Peer) bool { return p.Serves }) > 0 {
		turn := member.OpenTurn(view, l.access)
		defer turn.Close(ctx)
		machine, _ := os.Hostname()
		if err := turn.Take(ctx, fmt.Sprintf("the restart of %s from %s", l.NodeName(), machine), time.Duration(view.Size())*l.Timeout+time.Minute); err != nil {
			return err
		}
		err := change.Poll(ctx, settleTime, func() (bool, error) {
			view = l.examine(ctx)
			if view.Self() == nil || view.Voters(func(p member.Peer) bool { return p.Serves }) == 0 {
				return false, change.Errorf(change.Held, "the restart stays pending, since the cluster stopped answering just before it")
			}
			_, err := view.Spare()
			return err == nil, err
		})
		if err != nil {
			return err
		}
		// Its peers are there, so a member that does not come back has failed.
		patience = member.Patience{}
	} else {
		patience.Brief = patience.Brief || slices.ContainsFunc(g.Members, func(s *Service) bool { return s != l.Service && !s.restarted })
	}
	from := l.Version()
	err := l.Restart(ctx, l.want.Service, patience)
	l.restarted = true
	if change.ClassOf(err) == change.Waiting {
		// The next observation reports that, unless a later restart brings the quorum.
		return nil
	} else if err != nil || from == nil || from.Minor >= l.want.Version.Minor || l.access.Proxy {
		return err
	}
	if slices.ContainsFunc(view.Peers, func(p member.Peer) bool {
		return !p.Self && (p.Silent != nil || p.Versions.Server.Minor < l.want.Version.Minor)
	}) {
		return nil
	}
	return member.AwaitClusterVersion(ctx, l.Access(ctx, member.SettingsOf(l.want.Service)).Peer, l.want.Version, l.Timeout)
}
