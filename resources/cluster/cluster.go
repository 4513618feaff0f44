// Package cluster is etcd_cluster. A run observes the cluster, lets a pure
// function choose the next step, takes that step, and observes again.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/resources"
)

// Cluster is an etcd_cluster block, for the length of one run.
type Cluster struct {
	Address, Name string
	Members       []*Member
	// Sites are all the hosts that may hold a member, declared here or not.
	Sites []*resources.Site
	TLS   TLS

	// Known is true when the record has the cluster.
	Known          bool
	Refound, Prune bool
	// Consent is the operator's to an edit that drops most members.
	Consent change.Consent

	outlook atomic.Int32
	// stepped is true once this run has changed the cluster, and snapshotted once
	// it has saved a snapshot.
	stepped, snapshotted bool
	// raft is nil until the members' logs have been read.
	raft *raftFindings

	mu sync.Mutex
	// last is the latest observation that got as far as the CAs.
	last *observation
	// generated are CAs made in this run, so that all its observations agree.
	generated [len(sides)]*pki.Authority
	// silent are hosts without a wanted member that did not answer. Asking again
	// would add their timeout to every step.
	silent map[*resources.Site]error
	// failed are the nodes, by label, that gave up when this run started them.
	failed map[string]member.Failure
	// clients are those of every observation.
	clients []*etcd.Client
}

const (
	// settleTime is how long a cluster that was just changed gets to calm down
	// before a member that does not answer counts as down.
	settleTime = 10 * time.Second
	// electionTime is how long members that are enough for a quorum get to form one.
	electionTime = 5 * time.Second
	// freshFor is how long a step may wait after the observation that chose it.
	freshFor = 2 * time.Second
)

// Plan implements change.Resource.
func (c *Cluster) Plan(ctx context.Context) (plan change.Plan) {
	o, err := c.settled(ctx)
	if err != nil {
		c.outlook.Store(int32(resources.Broken))
		plan.Fail(c.Address, err)
		return plan
	}
	var steps []change.Change
	var noRoom error
	end := o.state.Forecast(func(before State, step Step) {
		s := o.foresee(before, step)
		if step.Kind == Snapshot {
			noRoom = o.checkSnapshotSpace(ctx)
		}
		if len(steps) == 0 {
			s.Do = func(ctx context.Context) error { return c.take(ctx, o, step) }
		}
		steps = append(steps, s)
	})
	c.outlook.Store(int32(o.outlook(len(steps) > 0)))
	o.annotate(ctx, &plan)
	if errors.Is(end.Err, errUnmoved) {
		n := o.nodes[end.Nodes[0]]
		end.Err = fmt.Errorf("member %s: %w", n.label(), n.unmoved)
		// Repairs come first, among them the start of the member whose data was moved last.
		if len(steps) > 0 && (c.stepped || o.state.degraded()) {
			end.Err = change.Errorf(change.Held, "%w", end.Err)
		}
	}
	if noRoom != nil {
		plan.Fail(c.Address, noRoom)
		return plan
	}
	if o.state.DropsMajority() && !c.stepped {
		question := fmt.Sprintf("This removes most of the members of cluster %s and adds none.", c.Name)
		plan.Notef(c.Address, change.Warning, "%s", question)
		if err := c.Consent.Ask(question); err != nil {
			plan.Fail(c.Address, err)
			return plan
		}
	}
	// Without sound certificates the members cannot be asked, so those come first.
	blinded := !o.state.Quorum && o.renews()
	if end.Kind == Stop && change.ClassOf(end.Err) == change.Refused && !blinded {
		plan.Fail(c.Address, o.explain(ctx, end.Err))
		return plan
	}
	prepares := false
	for _, n := range o.nodes {
		plan.Add(c.Address, n.label(), n.prepare...)
		prepares = prepares || len(n.prepare) > 0
	}
	if prepares && (len(steps) > 0 || blinded) && o.state.Exists() {
		plan.Add(c.Address, "", change.Change{Do: lookAgain})
	}
	plan.Add(c.Address, "", steps...)
	problem := o.unseen(false)
	switch {
	case blinded:
	case end.Kind == Stop:
		problem = o.explain(ctx, end.Err)
	case problem == nil && len(steps) == 0 && !prepares:
		problem = cmp.Or(o.unhealthy(ctx), o.pending())
	case problem == nil:
		problem = o.pending()
	}
	if problem != nil {
		plan.Fail(c.Address, problem)
	}
	if len(steps) == 0 {
		// A retry of the block starts them again.
		c.failed = nil
	}
	return plan
}

// lookAgain stands in for a step that is only foreseen.
func lookAgain(context.Context) error {
	return change.Errorf(change.Outdated, "the cluster keeps changing while it is observed")
}

// settled observes, and looks again for a while if the result is that nothing
// can be done: an election, or a member that was just started, looks the same.
func (c *Cluster) settled(ctx context.Context) (o *observation, err error) {
	began := time.Now()
	_ = change.Poll(ctx, settleTime, func() (bool, error) {
		if o, err = c.observe(ctx); err != nil {
			return true, nil
		} else if !c.stepped {
			return !o.state.mayBeElecting() || time.Since(began) > electionTime, nil
		}
		step := Next(o.state)
		held := step.Kind == Stop && change.ClassOf(step.Err) == change.Held && (len(c.failed) == 0 || !o.state.Quorum)
		return !held && len(o.notServing()) == 0, nil
	})
	return o, err
}

func (o *observation) outlook(acts bool) resources.Outlook {
	switch {
	case o.state.Quorum:
		return resources.Present
	case acts || o.renews():
		return resources.Coming
	}
	return resources.Broken
}

// Outlook implements resources.Server.
func (c *Cluster) Outlook() resources.Outlook { return resources.Outlook(c.outlook.Load()) }

// Limits implements resources.Server.
func (c *Cluster) Limits() resources.Limits { return resources.LimitsOf(c.Members[0].Spec.Settings) }

// Founded reports whether the last observation showed a cluster that has served,
// and whether it had a member on this machine.
func (c *Cluster) Founded() (founded, local bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		return false, false
	}
	return c.last.state.Exists(), slices.ContainsFunc(c.last.nodes, func(n *node) bool { return n.seen() && n.Facts.Local })
}

// latest returns the last observation, or looks at the hosts if there is none.
func (c *Cluster) latest(ctx context.Context) (*observation, error) {
	c.mu.Lock()
	o := c.last
	c.mu.Unlock()
	if o != nil {
		return o, nil
	}
	return c.survey(ctx)
}

// Endpoints implements resources.Route: each member, through its own host.
func (c *Cluster) Endpoints(ctx context.Context) (endpoints []etcd.Endpoint, err error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	for _, n := range o.nodes {
		if n.seen() && n.State.Running {
			e := n.access.Client
			e.Leads = n.votes() && n.status.Header.MemberId == o.state.Leader
			endpoints = append(endpoints, e)
		}
	}
	if len(endpoints) == 0 {
		text := fmt.Sprintf("no member of cluster %s runs", c.Name)
		if o.unseen(false) != nil {
			text = fmt.Sprintf("no member of cluster %s can be reached", c.Name)
		}
		if c.Outlook() == resources.Broken {
			return nil, change.Errorf(change.Skipped, "%s", text)
		}
		return nil, errors.Join(errors.New(text), o.unseen(false))
	}
	return endpoints, nil
}

// ClientAuthority returns the CA that clients' certificates come from. For a
// cluster that is yet to be founded it is the one that this run will install.
func (c *Cluster) ClientAuthority(ctx context.Context) (*pki.Authority, error) {
	o, err := c.latest(ctx)
	if err != nil {
		return nil, err
	}
	if ca := o.authorities[clientSide]; ca != nil && ca.Key != nil {
		return ca, nil
	}
	return nil, errors.Join(fmt.Errorf("the key of the client CA of cluster %s is not at hand", c.Name), o.unseen(false))
}

// Close ends the connections to the members.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		client.Close()
	}
	c.clients = nil
}
