package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/probe"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/internal/status"
)

// Service is etcd_service, or one of the etcd_service_manager blocks.
type Service struct {
	Address string
	Spec    *spec.Member
	Site    *site.Site
	// Action is the state to end in. Whether etcd may be installed on the way is
	// in the Spec.
	Action        string
	IgnoreFailure bool
	// RecreateEmpty lets a member that has lost its data start empty.
	RecreateEmpty bool

	// restarted ends the restart action, which no observation can.
	restarted bool
	// starting is true while this run starts the member and has not seen it fail.
	starting  atomic.Bool
	dataCheck member.DataCheck
}

// A Group is the services of one cluster. They are started together, since
// none serves alone, and restarted one at a time.
type Group struct {
	Services     []*Service
	availability atomic.Int32
}

func (g *Group) Plan(ctx context.Context) (plan change.Plan) {
	observed := parallel.Map(g.Services, func(s *Service) *observation { return s.observe(ctx) })
	explainMissingData(ctx, observed)
	g.checkVersions(ctx, observed)
	for _, l := range observed {
		plan.Adopt(l.service.Address, l.notes...)
		if l.err != nil {
			plan.Fail(l.service.Address, l.err)
			continue
		}
		plan.Add(l.service.Address, l.service.Address, l.changes...)
	}
	observed = slices.DeleteFunc(observed, func(l *observation) bool { return l.err != nil })
	for _, l := range observed {
		// No member is awaited before all have been started.
		plan.Add(l.service.Address, "", change.Change{Do: change.Nothing})
	}
	for _, l := range observed {
		plan.Add(l.service.Address, l.service.Address, l.afterwards...)
		g.planWait(ctx, &plan, l, observed)
	}
	g.planRestarts(ctx, &plan, observed)
	g.planHint(&plan, observed)
	g.availability.Store(int32(availabilityOf(observed, len(plan.Problems) > 0)))
	return plan
}

func availabilityOf(observed []*observation, troubled bool) connect.Availability {
	some := func(f func(*observation) bool) bool { return slices.ContainsFunc(observed, f) }
	switch {
	case some(func(l *observation) bool { return l.service.runs() && l.member.State.Running && l.unready == nil }):
		return connect.Available
	case some(func(l *observation) bool { return l.starts }):
		return connect.Starting
	case some(func(l *observation) bool { return l.service.runs() }):
		return connect.Available
	case troubled:
		return connect.Failed
	}
	return connect.Stopped
}

func (g *Group) Availability() connect.Availability {
	return connect.Availability(g.availability.Load())
}

// Epoch never changes, since the files give a service its certificates and URLs.
func (g *Group) Epoch() int32 { return 0 }

func (g *Group) Limits() connect.Limits { return connect.LimitsOf(g.Services[0].Spec.Settings) }

// waitOptions stays with a member's peers while this run is starting them.
func (g *Group) waitOptions(s *Service) member.WaitOptions {
	return member.WaitOptions{GiveUpEarly: s.IgnoreFailure, Starting: func(p probe.Peer) bool {
		return slices.ContainsFunc(g.Services, func(other *Service) bool { return other.starting.Load() && other.is(p) })
	}}
}

func (s *Service) runs() bool { return s.Action == spec.ActionStart || s.Action == spec.ActionRestart }

func (s *Service) is(p probe.Peer) bool {
	own := s.Spec.Settings.URLs("initial_advertise_peer_urls")
	return slices.ContainsFunc(p.PeerURLs, func(u string) bool { return slices.Contains(own, u) })
}

// planWait awaits a member that is being started, or that runs and does not serve.
func (g *Group) planWait(ctx context.Context, plan *change.Plan, l *observation, all []*observation) {
	if !l.starts && (l.unready == nil || l.restart != "") {
		return
	}
	// The restart of a peer that does not serve either may be the cure, and comes after the waits.
	cures := func(peer *observation) bool {
		return peer.unready != nil && peer.restart != "" && peer.restartsItself()
	}
	if !l.starts && slices.ContainsFunc(all, cures) {
		return
	}
	if !l.starts && !l.access.Proxy {
		if causes := l.member.Diagnose(ctx, l.peers()).Err; causes != nil {
			plan.Notef(l.service.Address, change.Warning, "%s runs, but does not serve: %v", l.desired.Unit, causes)
		}
	}
	lacksPeers := errors.As(l.unready, new(*probe.NoQuorumError))
	if !l.starts && lacksPeers && !slices.ContainsFunc(all, func(l *observation) bool { return l.starts || l.restart != "" }) {
		if l.service.IgnoreFailure {
			plan.Fail(l.service.Address, change.Errorf(change.Waiting, "%w", l.unready))
			return
		}
		plan.Notef(l.service.Address, change.Remark, "%s runs, and is %v", l.desired.Unit, l.unready)
	}
	previous := l.member.Previous(l.desired.Service)
	plan.Add(l.service.Address, l.service.Address, change.Change{Do: func(ctx context.Context) error {
		var err error
		if l.starts {
			err = l.member.AwaitOrRollBack(ctx, l.desired.Service, previous, g.waitOptions(l.service))
		} else {
			err = l.member.Await(ctx, l.desired.Service, g.waitOptions(l.service))
		}
		l.service.starting.Store(false)
		switch {
		case err == nil:
			g.availability.Store(int32(connect.Available))
		case change.ClassOf(err) == change.Waiting:
			g.availability.CompareAndSwap(int32(connect.Starting), int32(connect.Available))
		default:
			g.availability.CompareAndSwap(int32(connect.Starting), int32(connect.Failed))
		}
		if err == nil && l.joins {
			return l.member.Redefine(ctx, l.desired.Service)
		}
		return err
	}})
}

func (g *Group) planHint(plan *change.Plan, observed []*observation) {
	observed = slices.DeleteFunc(slices.Clone(observed), func(l *observation) bool { return !l.service.runs() })
	if len(observed) == 0 {
		return
	}
	var options []string
	for _, l := range observed {
		options = append(options, "--endpoints="+l.member.Spec.Settings.URLs("advertise_client_urls")[0])
	}
	first := observed[0]
	ca, login := first.service.Spec.Settings.Text("trusted_ca_file"), first.service.Spec.Login
	for _, file := range [][2]string{{"--cacert", ca}, {"--cert", login.CertFile}, {"--key", login.KeyFile}} {
		if file[1] != "" {
			options = append(options, file[0]+"="+file[1])
		}
	}
	lines := slices.Concat([]string{first.desired.Etcdctl + " member list"}, options)
	plan.Notef(first.service.Address, change.Hint, "Reach etcd from %s with:\n  %s", first.member.Machine.Name(), strings.Join(lines, " \\\n    "))
}

func (g *Group) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	g.availability.Store(int32(connect.Stopped))
	observed := parallel.Map(g.Services, func(s *Service) *observation {
		l := &observation{service: s}
		if l.member, l.err = member.Observe(ctx, s.Site.Machine, s.Spec); l.err == nil {
			l.err = l.planRemoval(ctx, true, deleteData)
		}
		return l
	})
	for _, l := range observed {
		if l.err != nil {
			plan.Fail(l.service.Address, l.err)
			continue
		}
		plan.Adopt(l.service.Address, l.notes...)
		// One at a time: a leader that stops waits many seconds to transfer leadership to a
		// peer that is stopping too.
		plan.Add(l.service.Address, "", l.changes...)
	}
	for _, l := range observed {
		plan.Add(l.service.Address, "", l.afterwards...)
	}
	return plan
}

func (g *Group) Placements(ctx context.Context) ([]site.Placement, error) {
	return parallel.Map(g.Services, func(s *Service) site.Placement {
		p := site.Placement{Name: s.Spec.Name, Site: s.Site}
		if m, err := member.Observe(ctx, s.Site.Machine, s.Spec); err != nil {
			p.Unreachable = err
		} else if p.Member = m; m.State.Running {
			p.Client = m.Access(ctx, m.CurrentSettings).Client
		}
		return p
	}), nil
}

func (g *Group) Endpoints(ctx context.Context) (endpoints []etcd.Endpoint, err error) {
	placements, err := g.Placements(ctx)
	for _, p := range placements {
		if err = errors.Join(err, p.Unreachable); p.Runs() {
			endpoints = append(endpoints, p.Client)
		}
	}
	if len(endpoints) == 0 {
		return nil, cmp.Or(err, errors.New("no member runs: apply starts them, and status says more"))
	}
	return endpoints, nil
}

// Status reports on the members that the files run.
func (g *Group) Status(ctx context.Context) status.Cluster {
	c := status.Cluster{Name: g.Services[0].Spec.Settings.Text("initial_cluster_token"), Healthy: true}
	if c.Name == "" || len(g.Services[0].Spec.Sensitive) > 0 {
		c.Name = g.Services[0].Spec.Name
	}
	c.Members = parallel.Map(g.Services, func(s *Service) status.Row {
		m, err := member.Observe(ctx, s.Site.Machine, s.Spec)
		if err != nil {
			return status.Row{Name: s.Spec.NodeName(), Host: s.Site.Name(), Health: status.Unreachable, Detail: err.Error()}
		}
		return m.Status(ctx, m.Access(ctx, m.CurrentSettings))
	})
	for i, row := range c.Members {
		asked := !g.Services[i].runs() && (row.Health == status.Stopped || row.Health == status.Absent)
		c.Healthy = c.Healthy && (row.Health == status.Healthy || asked)
	}
	return c
}
