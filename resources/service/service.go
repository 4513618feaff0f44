// Package service is etcd_service: members whose settings the files give in full, and whose membership is the operator's.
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
	"github.com/etcdform/etcdform/internal/sh"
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

	// restarted ends the restart action. No observation can show that the action is done.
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
	for _, o := range observed {
		plan.Adopt(o.service.Address, o.notes...)
		if o.err != nil {
			plan.Fail(o.service.Address, o.err)
			continue
		}
		plan.Add(o.service.Address, o.service.Address, o.changes...)
	}
	observed = slices.DeleteFunc(observed, func(o *observation) bool { return o.err != nil })
	for _, o := range observed {
		// No member is awaited before all have been started.
		plan.Add(o.service.Address, "", change.Change{Do: change.Nothing})
	}
	for _, o := range observed {
		plan.Add(o.service.Address, o.service.Address, o.afterwards...)
		g.planWait(ctx, &plan, o, observed)
	}
	g.planRestarts(ctx, &plan, observed)
	g.planHint(&plan, observed)
	g.availability.Store(int32(availabilityOf(observed, len(plan.Problems) > 0)))
	return plan
}

func availabilityOf(observed []*observation, troubled bool) connect.Availability {
	some := func(f func(*observation) bool) bool { return slices.ContainsFunc(observed, f) }
	switch {
	case some(func(o *observation) bool { return o.service.runs() && o.member.State.Running && o.unready == nil }):
		return connect.Available
	case some(func(o *observation) bool { return o.starts }):
		return connect.Starting
	case some(func(o *observation) bool { return o.service.runs() }):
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

// waitOptions keeps a member waiting for the peers that this run is starting.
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
func (g *Group) planWait(ctx context.Context, plan *change.Plan, o *observation, all []*observation) {
	if !o.starts && (o.unready == nil || o.restart != "") {
		return
	}
	// The restart of a peer that does not serve either may be the cure, and comes after the waits.
	cures := func(peer *observation) bool {
		return peer.unready != nil && peer.restart != "" && peer.restartsItself()
	}
	if !o.starts && slices.ContainsFunc(all, cures) {
		return
	}
	if !o.starts && !o.access.Proxy {
		if causes := o.member.Diagnose(ctx, o.peers()).Err; causes != nil {
			plan.Notef(o.service.Address, change.Warning, "%s runs, but does not serve: %v", o.desired.Unit, causes)
		}
	}
	lacksPeers := errors.As(o.unready, new(*probe.NoQuorumError))
	if !o.starts && lacksPeers && !slices.ContainsFunc(all, func(o *observation) bool { return o.starts || o.restart != "" }) {
		if o.service.IgnoreFailure {
			plan.Fail(o.service.Address, change.Errorf(change.Waiting, "%w", o.unready))
			return
		}
		plan.Notef(o.service.Address, change.Remark, "%s runs, and is %v", o.desired.Unit, o.unready)
	}
	previous := o.member.Previous(o.desired.Service)
	plan.Add(o.service.Address, o.service.Address, change.Change{Do: func(ctx context.Context) error {
		var err error
		if o.starts {
			err = o.member.AwaitOrRollBack(ctx, o.desired.Service, previous, g.waitOptions(o.service))
		} else {
			err = o.member.Await(ctx, o.desired.Service, g.waitOptions(o.service))
		}
		o.service.starting.Store(false)
		switch {
		case err == nil:
			g.availability.Store(int32(connect.Available))
		case change.ClassOf(err) == change.Waiting:
			g.availability.CompareAndSwap(int32(connect.Starting), int32(connect.Available))
		default:
			g.availability.CompareAndSwap(int32(connect.Starting), int32(connect.Failed))
		}
		if err == nil && o.joins {
			return o.member.Redefine(ctx, o.desired.Service)
		}
		return err
	}})
}

func (g *Group) planHint(plan *change.Plan, observed []*observation) {
	observed = slices.DeleteFunc(slices.Clone(observed), func(o *observation) bool { return !o.service.runs() })
	if len(observed) == 0 {
		return
	}
	var options []string
	for _, o := range observed {
		options = append(options, "--endpoints="+o.member.Spec.Settings.ClientURL())
	}
	first := observed[0]
	ca, login := first.service.Spec.Settings.Text("trusted_ca_file"), first.service.Spec.Login
	for _, option := range []struct{ flag, file string }{{"--cacert", ca}, {"--cert", login.CertFile}, {"--key", login.KeyFile}} {
		if option.file != "" {
			options = append(options, option.flag+"="+sh.QuoteIfNeeded(option.file))
		}
	}
	lines := slices.Concat([]string{first.desired.Etcdctl + " member list"}, options)
	plan.Notef(first.service.Address, change.Hint, "Reach etcd from %s with:\n  %s", first.member.Machine.Name(), strings.Join(lines, " \\\n    "))
}

func (g *Group) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	g.availability.Store(int32(connect.Stopped))
	observed := parallel.Map(g.Services, func(s *Service) *observation {
		o := &observation{service: s}
		if o.member, o.err = member.Observe(ctx, s.Site.Machine, s.Spec); o.err == nil {
			o.err = o.planRemoval(ctx, true, deleteData)
		}
		return o
	})
	for _, o := range observed {
		if o.err != nil {
			plan.Fail(o.service.Address, o.err)
			continue
		}
		plan.Adopt(o.service.Address, o.notes...)
		// One at a time: a leader that stops waits many seconds to transfer leadership to a
		// peer that is stopping too.
		plan.Add(o.service.Address, "", o.changes...)
	}
	for _, o := range observed {
		plan.Add(o.service.Address, "", o.afterwards...)
	}
	return plan
}

func (g *Group) Placements(ctx context.Context) ([]site.Placement, error) {
	return parallel.Map(g.Services, func(s *Service) site.Placement {
		p := site.Placement{Name: s.Spec.Name, Site: s.Site}
		m, err := member.Observe(ctx, s.Site.Machine, s.Spec)
		if err != nil {
			p.Unreachable = err
			return p
		}
		p.Member = m
		if m.State.Running {
			p.Client = m.Access(ctx, m.CurrentSettings).Client
		}
		return p
	}), nil
}

func (g *Group) Endpoints(ctx context.Context) (endpoints []etcd.Endpoint, err error) {
	placements, err := g.Placements(ctx)
	for _, p := range placements {
		err = errors.Join(err, p.Unreachable)
	}
	endpoints = site.Endpoints(placements)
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
