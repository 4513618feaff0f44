package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/site"
)

// latest returns the run's last observation, or observes the hosts if there is none.
func (c *Cluster) latest(ctx context.Context) (o *observation, err error) {
	c.mu.Lock()
	o = c.last
	c.mu.Unlock()
	if o == nil {
		if o, err = c.observeHosts(ctx); err != nil {
			return nil, err
		}
	}
	return o, o.conflict
}

func (o *observation) placements() []site.Placement {
	return parallel.Map(o.instances, func(n *instance) site.Placement {
		return site.Placement{Name: n.name, Site: n.site, Member: n.member, Unreachable: n.err, Client: n.access.Client}
	})
}

// Placements implements site.Cluster. It observes the hosts afresh.
func (c *Cluster) Placements(ctx context.Context) ([]site.Placement, error) {
	o, err := c.observeHosts(ctx)
	if err != nil {
		return nil, err
	}
	return o.placements(), o.conflict
}

// Latest returns the members as the run last observed them.
func (c *Cluster) Latest(ctx context.Context) ([]site.Placement, error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	return o.placements(), nil
}

// Endpoints implements connect.Route: each member, through its own host.
func (c *Cluster) Endpoints(ctx context.Context) (endpoints []etcd.Endpoint, err error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	for _, n := range o.instances {
		if n.reachable() && n.member.State.Running {
			e := n.access.Client
			e.Leads = n.votes() && n.memberID() == o.state.Leader
			endpoints = append(endpoints, e)
		}
	}
	if len(endpoints) == 0 {
		text := fmt.Sprintf("no member of cluster %s runs", c.Spec.Name)
		if o.unreachable(false) != nil {
			text += " on a host that answers"
		}
		if c.Availability() == connect.Failed {
			return nil, change.Errorf(change.Skipped, "%s", text)
		}
		stopped := site.ForEach(o.where(isReachable), func(*instance) error { return errors.New("it does not run: apply starts it") })
		return nil, errors.Join(errors.New(text), stopped, o.unreachable(false))
	}
	return endpoints, nil
}

// offerClient lets the blocks that hold data use the connection to the leader, once the cluster needs no further step.
func (c *Cluster) offerClient(o *observation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range o.voters() {
		if n.memberID() == o.state.Leader && !o.renews() {
			c.offered = n.client
		}
	}
}

// TakeClient implements connect.Giver.
func (c *Cluster) TakeClient() *etcd.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.offered
	c.offered, c.clients = nil, slices.DeleteFunc(c.clients, func(client *etcd.Client) bool { return client == taken })
	return taken
}

func (c *Cluster) Availability() connect.Availability {
	return connect.Availability(c.availability.Load())
}

func (c *Cluster) Epoch() int32 { return c.epoch.Load() }

func (c *Cluster) Limits() connect.Limits {
	return connect.LimitsOf(c.Spec.Members[0].Spec.Settings)
}

// Exists reports whether the last observation showed a cluster that has run before,
// and whether it had a member on this machine.
func (c *Cluster) Exists() (exists, local bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		return false, false
	}
	return c.last.state.Exists(), slices.ContainsFunc(c.last.instances, func(n *instance) bool { return n.reachable() && n.member.Facts.Local })
}

// Creates reports whether the last plan begins with a new cluster.
func (c *Cluster) Creates() bool {
	exists, _ := c.Exists()
	return !exists && c.Availability() == connect.Starting
}

// CheckExists keeps a certificate from being signed by a CA that no host has.
func (c *Cluster) CheckExists() error {
	if exists, _ := c.Exists(); !exists {
		return change.Errorf(change.Skipped, "its cluster has not been created, or is unreachable")
	}
	return nil
}
