package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/etcdform/etcdform/internal/flags"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/providers"
)

// found starts the nodes as a new cluster. Every host has the token before any
// member starts, so a run that is killed here is resumed, not repeated.
func (o *observation) found(ctx context.Context, nodes []*node) error {
	founders := Founders(o.Members, o.TLS.Enabled)
	token := newToken(o.Name)
	if at := slices.IndexFunc(nodes, func(n *node) bool { return n.identity.Founders == founders }); at != none {
		token = nodes[at].identity.Token
	}
	// What an earlier attempt left with other founders has never served.
	if err := all(o.where(func(n *node) bool { return n.wanted == nil && (n.State.Defined || n.HasData) }), func(n *node) error { return n.retire(ctx) }); err != nil {
		return err
	}
	services := make([]providers.Service, len(nodes))
	if err := all(nodes, func(n *node) (err error) {
		id := identity{Token: token, ID: founderID(n.wanted.PeerURL(o.TLS.Enabled), token), Founders: founders, Roster: o.roster()}
		services[slices.Index(nodes, n)], err = n.enrol(ctx, id, FoundingSettings(n.settings, founders, token))
		return err
	}); err != nil {
		return err
	}
	// Once etcd has a log it reads no founders, so they can go during the election.
	if err := o.launch(ctx, nodes, services, nodes, func(n *node) error { return n.Redefine(ctx, n.want.Service) }); err != nil {
		return err
	}
	return all(nodes, func(n *node) error { return n.markFounded(ctx) })
}

// enrol defines a node as the given member, ready to start on an empty directory
// or on what that same member has written.
func (n *node) enrol(ctx context.Context, id identity, settings flags.Settings) (providers.Service, error) {
	w, err := n.render(ctx, n.want.Etcd, settings)
	if err != nil {
		return w.Service, err
	}
	resumes := n.HasData && n.identity.ID == id.ID
	if n.State.Defined && (!resumes || n.stale != "") {
		if err := n.Stop(ctx); err != nil {
			return w.Service, err
		}
	}
	if !n.HasData && n.State.Defined && n.identity.ID == id.ID {
		// Its manager may have started it since it was observed. The leader then counts on what it has stored.
		if resumes, err = providers.HasData(ctx, n.site, w.Service); err != nil {
			return w.Service, err
		}
	}
	if !resumes {
		// Even a start that failed leaves a database that the next would trip over.
		if err := n.SetAside(ctx, w.Service); err != nil {
			return w.Service, err
		}
	}
	if err := n.writeIdentity(ctx, id); err != nil {
		return w.Service, err
	}
	if err := n.Redefine(ctx, w.Service); err != nil {
		return w.Service, err
	}
	return w.Service, n.Guard(ctx, w.Service, false)
}

// launch starts enrolled nodes and awaits them, while it checks that the peers
// reach one another. meanwhile may be nil; see member.Patience.
func (o *observation) launch(ctx context.Context, nodes []*node, services []providers.Service, peers []*node, meanwhile func(*node) error) error {
	service := func(n *node) providers.Service { return services[slices.Index(nodes, n)] }
	if err := all(nodes, func(n *node) error { return n.Start(ctx, service(n)) }); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, n := range nodes {
		var patience member.Patience
		if meanwhile != nil {
			patience.Meanwhile = func() error { return meanwhile(n) }
		}
		group.Go(func() error {
			return all([]*node{n}, func(n *node) error { return n.Await(ctx, service(n), patience) })
		})
	}
	group.Go(func() error { return o.checkMesh(ctx, peers, meshTime) })
	return group.Wait()
}

// settle leaves a node that has served with a definition that can never found
// or join again.
func (n *node) settle(ctx context.Context) error {
	if err := n.Redefine(ctx, n.want.Service); err != nil {
		return err
	}
	return n.markFounded(ctx)
}

func (n *node) markFounded(ctx context.Context) error {
	id := n.identity
	id.Founders = ""
	return n.writeIdentity(ctx, id)
}
