package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// addPreparations adds an instance's changes before a bootstrap. Its user, directories and certificates are made during the upload
// of etcd, and only the server is uploaded: the tools follow during the election.
func (n *instance) addPreparations(plan *change.Plan, address string) {
	installs := min(n.desired.installs, len(n.desired.prepare))
	if installs == 0 {
		plan.Add(address, n.Label(), n.desired.prepare...)
		return
	}
	postpone := func(context.Context) error {
		n.site.Binary.PostponeTools(n.desired.service().Program)
		return nil
	}
	prepareHost := func(ctx context.Context) error { return n.member.PrepareHost(ctx, n.desired.service()) }
	plan.Add(address, "upload to "+n.Label(), change.Change{Do: postpone})
	plan.Add(address, "upload to "+n.Label(), n.desired.prepare[:installs]...)
	plan.Add(address, n.Label(), n.desired.prepare[installs:]...)
	plan.Add(address, n.Label(), change.Change{Do: prepareHost})
}

// bootstrap starts the instances as a new cluster. Every host has the token before any
// member starts, so a run that is killed here is resumed, not repeated.
func (o *observation) bootstrap(ctx context.Context, instances []*instance) (err error) {
	sendTools := sync.OnceValue(func() error {
		return site.ForEach(o.where(isDeclared), func(n *instance) error { return n.site.Binary.SendTools(ctx, n.desired.service().Program) })
	})
	defer func() { err = cmp.Or(err, sendTools()) }()
	initial := spec.InitialMembers(o.cluster.Spec.Members, o.tls().Enabled)
	token := newToken(o.cluster.Spec.Name)
	if at := slices.IndexFunc(instances, func(n *instance) bool { return n.identity.InitialCluster == initial }); at != planner.None {
		token = instances[at].identity.Token
	}
	// What an earlier attempt left with other initial members has never run.
	left := o.where(func(n *instance) bool { return n.declared == nil && (n.member.State.Defined || n.member.HasData) })
	if err := site.ForEach(left, func(n *instance) error { return n.uninstall(ctx) }); err != nil {
		return err
	}
	services, err := site.Map(instances, func(n *instance) (providers.Service, error) {
		id := identity{Token: token, ID: initialMemberID(n.declaredURL, token), InitialCluster: initial, Roster: o.roster()}
		return n.defineAs(ctx, id, spec.BootstrapSettings(n.desired.settings, initial, token))
	})
	if err != nil {
		return err
	}
	// Once etcd has a log it reads no initial members, so they can go during the election.
	duringElection := func(n *instance) error {
		go func() { _ = sendTools() }() // its result is taken above
		return n.member.Redefine(ctx, n.desired.service())
	}
	if err := o.launch(ctx, instances, services, instances, duringElection); err != nil {
		return err
	}
	return site.ForEach(instances, func(n *instance) error { return n.markBootstrapped(ctx) })
}

// defineAs defines an instance as the given member, ready to start on an empty directory
// or on what that same member has written.
func (n *instance) defineAs(ctx context.Context, id identity, settings flags.Settings) (providers.Service, error) {
	rendered, err := n.render(ctx, n.desired.rendered.Etcd, settings)
	if err != nil {
		return rendered.Service, err
	}
	if err := n.member.DisarmFormer(ctx); err != nil {
		return rendered.Service, err
	}
	resumes := n.member.HasData && n.identity.ID == id.ID
	if n.member.State.Defined && (!resumes || n.desired.stale != "") {
		if err := n.member.Stop(ctx); err != nil {
			return rendered.Service, err
		}
	}
	if !n.member.HasData && n.member.State.Defined && n.identity.ID == id.ID {
		// Its manager may have started it since it was observed. The leader then counts on what it has stored.
		if resumes, err = providers.HasData(ctx, n.site, rendered.Service); err != nil {
			return rendered.Service, err
		}
	}
	if !resumes {
		// Even a start that failed leaves a database that the next would trip over.
		if err := n.member.RenameData(ctx, rendered.Service); err != nil {
			return rendered.Service, err
		}
	}
	if err := n.writeIdentity(ctx, id); err != nil {
		return rendered.Service, err
	}
	if err := n.member.Redefine(ctx, rendered.Service); err != nil {
		return rendered.Service, err
	}
	return rendered.Service, n.member.Manager.Guard(ctx, rendered.Service, false)
}

// launch starts members that are defined and awaits them, while it checks that the peers
// reach one another. meanwhile may be nil; see member.WaitOptions.
func (o *observation) launch(
	ctx context.Context, instances []*instance, services []providers.Service, peers []*instance, meanwhile func(*instance) error,
) error {
	service := func(n *instance) providers.Service { return services[slices.Index(instances, n)] }
	if err := site.ForEach(instances, func(n *instance) error { return n.member.Manager.Start(ctx, service(n)) }); err != nil {
		return err
	}
	group, waiting := errgroup.WithContext(ctx)
	var failed atomic.Pointer[instance]
	for _, n := range instances {
		var wait member.WaitOptions
		if meanwhile != nil {
			wait.Meanwhile = func() error { return meanwhile(n) }
		}
		group.Go(func() error {
			err := site.ForEach([]*instance{n}, func(n *instance) error { return n.member.Await(waiting, service(n), wait) })
			if err != nil && waiting.Err() == nil {
				failed.CompareAndSwap(nil, n)
			}
			return err
		})
	}
	group.Go(func() error { return o.checkMesh(waiting, peers, meshTime) })
	err := group.Wait()
	if n := failed.Load(); n != nil && ctx.Err() == nil {
		// Often only the side that rejects a connection logs why.
		return errors.Join(err, o.diagnose(ctx, slices.DeleteFunc(slices.Clone(peers), func(other *instance) bool { return other == n })))
	}
	return err
}

// finishJoining leaves an instance that has started with a definition that can never
// create or join a cluster again.
func (n *instance) finishJoining(ctx context.Context) error {
	if err := n.member.Redefine(ctx, n.desired.service()); err != nil {
		return err
	}
	return n.markBootstrapped(ctx)
}

func (n *instance) markBootstrapped(ctx context.Context) error {
	id := n.identity
	id.InitialCluster = ""
	return n.writeIdentity(ctx, id)
}
