// Package cluster is etcd_cluster. A run observes the cluster, lets the
// planner choose the next step, takes that step, and observes again.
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
	"github.com/etcdform/etcdform/internal/connect"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/pki"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/site"
	"github.com/etcdform/etcdform/internal/spec"
)

// Cluster is an etcd_cluster block, for the length of one run.
type Cluster struct {
	Address string
	Spec    *spec.Cluster
	// Hosts has each member's host. Sites are searched for members that the files no longer declare.
	Hosts site.Hosts
	Sites []*site.Site

	// Recorded is true when the record has the cluster.
	Recorded             bool
	RecreateEmpty, Prune bool
	// RecordedRevoked are the serial numbers that the record has as revoked.
	RecordedRevoked []string
	// Clients are the blocks that have certificates from the cluster. Pruned are those that this run removes, whichever cluster's they were.
	Clients, Pruned []Client
	// Consent is the operator's to an edit that drops most members.
	Consent change.Consent
	// NoDisruption and OneOfSeveral are as in planner.State.
	NoDisruption, OneOfSeveral bool
	// Allows says which steps a run that nobody attends may take. It is nil in any other run.
	Allows func(change.Change) bool

	request             request
	availability, epoch atomic.Int32
	// stepped is true once this run has changed the cluster, and snapshotted once
	// it has saved a snapshot.
	stepped, snapshotted bool
	// prepared is true once this run has checked the hosts of a healthy cluster, and made the changes that come before its steps.
	prepared bool
	// repaired is true once this run has changed files that may let a member serve again.
	repaired bool
	// downgrading is true once this run has seen a downgrade enabled.
	downgrading bool
	// noting guards the latest observation's history, to which clients add side by side.
	noting sync.Mutex
	// raft is nil until the members' logs have been read.
	raft *raftFindings

	mu sync.Mutex
	// last is the latest observation.
	last *observation
	// generated are CAs made in this run, so that all its observations agree.
	generated [len(spec.Sides)]*pki.Authority
	// unreachable are hosts without a declared member that did not answer. Asking again
	// would add their timeout to every step.
	unreachable map[*site.Site]error
	// failed are the instances, by label, that gave up when this run started them.
	failed map[string]member.Failure
	// dataChecks are by the member's name. blocked has the names of those whose hosts have failed a check.
	dataChecks, blocked sync.Map
	// logEnds are by the instance's label.
	logEnds sync.Map
	// clients are those of every observation.
	clients []*etcd.Client
	// offered is one of them that the cluster no longer needs, or nil.
	offered *etcd.Client
}

const (
	// recoveryTime is how long a cluster that was just changed gets to calm down
	// before a member that does not answer counts as down.
	recoveryTime = 10 * time.Second
	// electionTime is how long members that are enough for a quorum get to form one.
	electionTime = 5 * time.Second
	// freshFor is how long a step may wait after the observation that chose it.
	freshFor = 2 * time.Second
)

func (c *Cluster) Plan(ctx context.Context) (plan change.Plan) {
	o, err := c.observeWhenStable(ctx)
	if err != nil {
		c.availability.Store(int32(connect.Failed))
		return plan.Fail(c.Address, err)
	}
	var steps []change.Change
	var noRoom error
	o.forecast = new(o.state)
	end := o.state.Forecast(func(before planner.State, step planner.Step) {
		s := o.changeFor(before, step)
		*o.forecast = before.After(step)
		if step.Kind == planner.Snapshot {
			noRoom = o.checkSnapshotSpace(ctx)
		}
		if len(steps) == 0 {
			s.Do = func(ctx context.Context) error { return c.take(ctx, o, step) }
		}
		steps = append(steps, s)
	})
	c.availability.Store(int32(o.availability(len(steps) > 0)))
	o.annotate(ctx, &plan)
	for _, n := range o.where(func(n *instance) bool { return n.drained() && !c.request.chooses(n) }) {
		plan.Notef(c.Address, change.Warning, "member %s: %s", n.Label(), o.describeDrained(n))
	}
	if errors.Is(end.Err, planner.ErrUnmoved) {
		n := o.instances[end.Instances[0]]
		end.Err = fmt.Errorf("member %s: %w", n.Label(), n.desired.unmoved)
		// Repairs come first, among them the start of the member whose data was moved last.
		if len(steps) > 0 && (c.stepped || o.state.Degraded()) {
			end.Err = change.Errorf(change.Held, "%w", end.Err)
		}
	}
	if noRoom != nil {
		return plan.Fail(c.Address, noRoom)
	}
	if o.state.DropsMajority() && !c.stepped && !o.state.NoDisruption {
		question := fmt.Sprintf("This removes most of the members of cluster %s and adds none.", c.Spec.Name)
		plan.Notef(c.Address, change.Warning, "%s", question)
		if err := c.Consent.Ask(question); err != nil {
			return plan.Fail(c.Address, err)
		}
	}
	// Without sound certificates the members cannot be asked, so those come first.
	renewsFirst := !o.state.Quorum && o.renews() && c.request.action == "" && !o.state.Rotation.Expired
	blocked := o.blocked()
	if end.Kind == planner.Stop && change.ClassOf(end.Err) == change.Refused && !renewsFirst {
		if blocked != nil && !o.state.Quorum {
			// Data that seems lost may be on a disk that is not mounted.
			return plan.Fail(c.Address, blocked)
		}
		return plan.Fail(c.Address, o.explain(ctx, end.Err))
	}
	prepares := false
	for _, n := range o.where(c.request.covers) {
		if len(steps) > 0 && steps[0].Kind == change.Bootstrap {
			n.addPreparations(&plan, c.Address)
		} else {
			plan.Add(c.Address, n.Label(), n.desired.prepare...)
		}
		prepares = prepares || len(n.desired.prepare) > 0
	}
	if prepares && (len(steps) > 0 || renewsFirst) && o.state.Exists() {
		plan.Add(c.Address, "", change.Change{Do: func(ctx context.Context) error {
			// In a degraded cluster the next plan may start other members.
			c.prepared = !o.state.Degraded()
			return observeAgain(ctx)
		}})
	} else if prepares && c.request.action == "" && len(o.notServing()) > 0 {
		plan.Notef(c.Address, change.Warning, "%v", o.unhealthy(ctx))
		plan.Add(c.Address, "", change.Change{Do: c.observeRepaired})
	}
	plan.Add(c.Address, "", steps...)
	problem := o.unreachable(false)
	switch {
	case renewsFirst:
	case errors.Is(end.Err, planner.ErrDeferred):
		problem = cmp.Or(problem, o.explainDeferred())
	case end.Kind == planner.Stop:
		problem = o.explain(ctx, end.Err)
	case c.request.action != "":
		// The other members are not this run's concern.
		problem = nil
		if len(steps) == 0 && c.request.action != planner.DrainMember {
			problem = site.ForEach(slices.DeleteFunc(o.notServing(), func(n *instance) bool { return !c.request.chooses(n) }),
				func(n *instance) error { return o.describeNotServing(ctx, n) })
		}
	case problem == nil && len(steps) == 0 && !prepares:
		problem = cmp.Or(o.unhealthy(ctx), o.pending())
		if problem == nil && c.stepped {
			problem = o.checkRefused(ctx)
		}
	case problem == nil:
		problem = o.pending()
	}
	if blocked != nil {
		plan.Fail(c.Address, change.Errorf(change.Held, "%w", blocked))
	}
	if problem != nil {
		plan.Fail(c.Address, problem)
	}
	if len(steps) == 0 {
		// A retry of the block starts them again.
		c.failed = nil
		c.offerClient(o)
	}
	return plan
}

// observeAgain stands in for a step that is only forecast.
func observeAgain(context.Context) error {
	return change.Errorf(change.Outdated, "the cluster keeps changing while it is observed")
}

// observeRepaired follows changes to files, such as new certificates, that may or may not be what a member lacked.
func (c *Cluster) observeRepaired(ctx context.Context) error {
	c.repaired = true
	return observeAgain(ctx)
}

// observeWhenStable observes, and observes again for a while if the result is that nothing
// can be done: an election, or a member that was just started, looks the same.
func (c *Cluster) observeWhenStable(ctx context.Context) (o *observation, err error) {
	began := time.Now()
	_ = change.Poll(ctx, recoveryTime, func() (bool, error) {
		if o, err = c.observeForPlan(ctx); err != nil {
			return true, nil
		} else if !c.stepped && !c.repaired {
			return !o.state.MayBeElecting() || time.Since(began) > electionTime, nil
		}
		step := planner.Next(o.state)
		held := step.Kind == planner.Stop && change.ClassOf(step.Err) == change.Held && (len(c.failed) == 0 || !o.state.Quorum)
		return !held && !slices.ContainsFunc(o.notServing(), c.request.covers), nil
	})
	return o, err
}

// observeForPlan adds to the facts what each member should be, and refuses what cannot be done.
func (c *Cluster) observeForPlan(ctx context.Context) (*observation, error) {
	if c.request.action != planner.DrainMember {
		ahead, drop := context.WithCancel(ctx)
		defer drop()
		for _, m := range c.Spec.Members {
			go member.ReadAhead(ahead, c.Hosts[m.Spec.Host].Machine, &m.Spec)
		}
	}
	o, err := c.observe(ctx)
	if err == nil {
		err = cmp.Or(o.conflict, o.checkUnadopted(), o.chooseAuthorities(ctx), o.unprobed)
	}
	if err != nil {
		return nil, err
	}
	// A drain starts nothing, so it needs no desired state, and no download.
	if c.request.action == planner.DrainMember {
		if err := o.checkTakenOver(c.request.chooses); err != nil {
			return nil, err
		}
	} else {
		if err := o.planInstances(ctx); err != nil {
			return nil, errors.Join(err, o.unreachable(false))
		}
		if err := o.checkPeers(ctx); err != nil {
			return nil, err
		}
		o.addLinks()
		o.addRotation(ctx)
	}
	if c.request.action == "" {
		if err := o.findRevocation(ctx); err != nil {
			return nil, err
		}
	}
	if err := o.addRequest(ctx); err != nil {
		return nil, err
	}
	o.limitToAllowed()
	if err := o.checkHosts(ctx); err != nil {
		return nil, errors.Join(err, o.unreachable(false))
	}
	o.addCutsIfLeaderMoves(ctx)
	o.ended = time.Now()
	return o, nil
}

func (o *observation) availability(acts bool) connect.Availability {
	switch {
	case o.state.Quorum:
		return connect.Available
	case acts || o.renews():
		return connect.Starting
	}
	return connect.Failed
}

func (c *Cluster) dataCheck(n *instance) *member.DataCheck {
	check, _ := c.dataChecks.LoadOrStore(n.name, new(member.DataCheck))
	return check.(*member.DataCheck)
}

// Close ends the connections to the members.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		client.Close()
	}
	c.clients, c.offered = nil, nil
}

// Destroy implements change.Resource. It makes no membership call, so what it
// leaves is the whole cluster, stopped.
func (c *Cluster) Destroy(ctx context.Context, deleteData bool) (plan change.Plan) {
	c.availability.Store(int32(connect.Stopped))
	o, err := c.findInstances(ctx)
	if err := cmp.Or(err, o.conflict); err != nil {
		return plan.Fail(c.Address, err)
	}
	if err := o.checkTakenOver(func(*instance) bool { return c.Spec.Adopt != "" }); err != nil {
		return plan.Fail(c.Address, err)
	}
	// Declared members go whichever cluster's data they hold; others only with this one's.
	if o.chooseToken(ctx) != nil {
		o.instances = slices.DeleteFunc(o.instances, func(n *instance) bool { return n.declared == nil })
	}
	instances := o.where(isReachable)
	for _, n := range instances {
		n.site.Leave(n.name)
	}
	removals, err := site.Map(instances, func(n *instance) (site.Removal, error) { return n.site.PlanRemoval(ctx, n.member, true, deleteData) })
	if err != nil {
		return plan.Fail(c.Address, err)
	}
	// One at a time: a leader that stops waits many seconds to transfer leadership to a peer
	// that is stopping too.
	for i, n := range instances {
		plan.Add(c.Address, "", change.Label(n.Label(), removals[i].Stop)...)
	}
	for i, n := range instances {
		plan.Add(c.Address, n.site.Name(), change.Label(n.Label(), removals[i].Afterwards)...)
	}
	switch {
	case len(plan.Changes) == 0:
	case deleteData:
		plan.Notef(c.Address, change.Remark, "every key, user and role goes with the data, and so do any generated CAs")
	default:
		plan.Notef(c.Address, change.Remark, "the data and the CAs are kept, so apply brings the same cluster back")
	}
	if err := o.unreachable(false); err != nil {
		plan.Fail(c.Address, err)
	}
	return plan
}
