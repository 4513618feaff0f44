package resources

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/status"
	"github.com/etcdform/etcdform/providers"
)

// The actions of a service.
const (
	ActionCreate  = "create"
	ActionStart   = "start"
	ActionStop    = "stop"
	ActionRestart = "restart"
	ActionDelete  = "delete"
)

// Service is etcd_service, or one of the etcd_service_manager blocks.
type Service struct {
	Address string
	Spec    *member.Spec
	Site    *Site
	// Action is the state to end in. Whether etcd may be installed on the way is
	// in the Spec.
	Action        string
	IgnoreFailure bool
	// Refound lets a member that has lost its data start empty.
	Refound bool

	// restarted ends the restart action, which no observation can.
	restarted bool
	// starting is true while this run starts the member and has not seen it fail.
	starting atomic.Bool
}

// Services are the services of one cluster. They are started together, since
// none serves alone, and restarted one at a time.
type Services struct {
	Members []*Service
	outlook atomic.Int32
}

// Plan implements change.Resource.
func (g *Services) Plan(ctx context.Context) (plan change.Plan) {
	looks := each(g.Members, func(s *Service) *look { return s.look(ctx) })
	explainMissingData(ctx, looks)
	g.checkVersions(ctx, looks)
	for _, l := range looks {
		plan.Adopt(l.Address, l.notes...)
		if l.err != nil {
			plan.Fail(l.Address, l.err)
			continue
		}
		plan.Add(l.Address, l.Address, l.changes...)
	}
	looks = slices.DeleteFunc(looks, func(l *look) bool { return l.err != nil })
	for _, l := range looks {
		// No member is awaited before all have been started.
		plan.Add(l.Address, "", change.Change{Do: func(context.Context) error { return nil }})
	}
	for _, l := range looks {
		plan.Add(l.Address, l.Address, l.afterwards...)
		g.planWait(&plan, l, looks)
	}
	g.planRestarts(ctx, &plan, looks)
	g.planHint(&plan, looks)
	g.outlook.Store(int32(outlookOf(looks, len(plan.Problems) > 0)))
	return plan
}

func each[In, Out any](items []In, f func(In) Out) []Out {
	results := make([]Out, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { results[i] = f(item) })
	}
	all.Wait()
	return results
}

func outlookOf(looks []*look, troubled bool) Outlook {
	some := func(f func(*look) bool) bool { return slices.ContainsFunc(looks, f) }
	switch {
	case some(func(l *look) bool { return l.runs() && l.State.Running && l.unready == nil }):
		return Present
	case some(func(l *look) bool { return l.starts }):
		return Coming
	case some((*look).runs):
		return Present
	case troubled:
		return Broken
	}
	return Gone
}

// Outlook implements Server.
func (g *Services) Outlook() Outlook { return Outlook(g.outlook.Load()) }

// Limits implements Server.
func (g *Services) Limits() Limits { return LimitsOf(g.Members[0].Spec.Settings) }

// patience stays with a member's peers while this run is starting them.
func (g *Services) patience(s *Service) member.Patience {
	return member.Patience{Brief: s.IgnoreFailure, Starting: func(p member.Peer) bool {
		return slices.ContainsFunc(g.Members, func(other *Service) bool { return other.starting.Load() && other.is(p) })
	}}
}

func (s *Service) runs() bool { return s.Action == ActionStart || s.Action == ActionRestart }

func (s *Service) is(p member.Peer) bool {
	own := member.URLs(s.Spec.Settings, "initial_advertise_peer_urls")
	return slices.ContainsFunc(p.PeerURLs, func(u string) bool { return slices.Contains(own, u) })
}

// planWait awaits a member that is being started, or that runs and does not serve.
func (g *Services) planWait(plan *change.Plan, l *look, all []*look) {
	if !l.starts && (l.unready == nil || l.restart != "") {
		return
	}
	if !l.starts && l.lacksPeers() && !slices.ContainsFunc(all, func(l *look) bool { return l.starts || l.restart != "" }) {
		if l.IgnoreFailure {
			plan.Fail(l.Address, change.Errorf(change.Waiting, "%w", l.unready))
			return
		}
		plan.Notef(l.Address, change.Remark, "%s runs, and is %v", l.want.Unit, l.unready)
	}
	previous := l.Previous(l.want.Service)
	plan.Add(l.Address, l.Address, change.Change{Do: func(ctx context.Context) error {
		var err error
		if l.starts {
			err = l.AwaitOrPutBack(ctx, l.want.Service, previous, g.patience(l.Service))
		} else {
			err = l.Await(ctx, l.want.Service, g.patience(l.Service))
		}
		l.starting.Store(false)
		switch {
		case err == nil:
			g.outlook.Store(int32(Present))
		case change.ClassOf(err) == change.Waiting:
			g.outlook.CompareAndSwap(int32(Coming), int32(Present))
		default:
			g.outlook.CompareAndSwap(int32(Coming), int32(Broken))
		}
		if err == nil && l.joins {
			return l.Redefine(ctx, l.want.Service)
		}
		return err
	}})
}

func (g *Services) planHint(plan *change.Plan, looks []*look) {
	looks = slices.DeleteFunc(slices.Clone(looks), func(l *look) bool { return !l.runs() })
	if len(looks) == 0 {
		return
	}
	var options []string
	for _, l := range looks {
		options = append(options, "--endpoints="+member.URLs(l.Settings, "advertise_client_urls")[0])
	}
	first := looks[0]
	for _, file := range [][2]string{{"--cacert", first.Settings.Text("trusted_ca_file")}, {"--cert", first.Login.CertFile}, {"--key", first.Login.KeyFile}} {
		if file[1] != "" {
			options = append(options, file[0]+"="+file[1])
		}
	}
	command := "etcdctl"
	if first.Facts.Layout.Root != "" && first.want.Image == "" {
		command = strings.TrimSuffix(first.want.Program, "etcd") + "etcdctl"
	} else if first.Choice.Manager == providers.Docker {
		command = "docker exec " + first.want.Unit + " etcdctl"
	}
	lines := slices.Concat([]string{command + " member list"}, options)
	plan.Notef(first.Address, change.Hint, "Reach etcd from %s with:\n  %s", first.Machine.Name(), strings.Join(lines, " \\\n    "))
}

// Destroy implements change.Resource.
func (g *Services) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	g.outlook.Store(int32(Gone))
	looks := each(g.Members, func(s *Service) *look {
		l := &look{Service: s}
		if l.Member, l.err = member.Observe(ctx, s.Spec); l.err == nil {
			l.err = l.planRemoval(ctx, true, deleteData)
		}
		return l
	})
	for _, l := range looks {
		if l.err != nil {
			plan.Fail(l.Address, l.err)
			continue
		}
		plan.Adopt(l.Address, l.notes...)
		// One at a time: a leader that stops waits many seconds to hand over to a
		// peer that is stopping too.
		plan.Add(l.Address, "", l.changes...)
	}
	for _, l := range looks {
		plan.Add(l.Address, "", l.afterwards...)
	}
	return plan
}

// Status reports on the members that the files run.
func (g *Services) Status(ctx context.Context) status.Cluster {
	c := status.Cluster{Name: g.Members[0].Spec.Settings.Text("initial_cluster_token"), Healthy: true}
	if c.Name == "" || len(g.Members[0].Spec.Sensitive) > 0 {
		c.Name = g.Members[0].Spec.Name
	}
	c.Members = each(g.Members, func(s *Service) status.Member {
		m, err := member.Observe(ctx, s.Spec)
		if err != nil {
			return status.Member{Name: s.Spec.NodeName(), Host: s.Site.Name(), Health: status.Unreachable, Detail: err.Error()}
		}
		return m.Status(ctx, m.Access(ctx, m.Actual))
	})
	for i, row := range c.Members {
		asked := !g.Members[i].runs() && (row.Health == status.Stopped || row.Health == status.Absent)
		c.Healthy = c.Healthy && (row.Health == status.Healthy || asked)
	}
	return c
}
