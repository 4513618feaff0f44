package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
)

func (n *instance) serves() bool {
	return n.reachable() && n.client != nil && n.probed.Unready == nil
}

// votes is false for a member that serves but would not give its status.
func (n *instance) votes() bool {
	return n.serves() && n.probed.Status != nil && !n.probed.Status.IsLearner
}

// voters are the instances that serve and vote.
func (o *observation) voters() []*instance { return o.where((*instance).votes) }

// memberID is for an instance that has given its status.
func (n *instance) memberID() uint64 { return n.probed.Status.Header.MemberId }

func (c *Cluster) open(e etcd.Endpoint) (*etcd.Client, error) {
	client, err := etcd.Open(e)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.clients = append(c.clients, client)
	}
	return client, err
}

// probe asks a running member. Of a member that gives no status, the host is asked instead.
func (o *observation) probe(ctx context.Context, n *instance) (err error) {
	if n.reachable() && isRunning(n) {
		if n.client, err = o.cluster.open(n.access.Client); err != nil {
			return err
		}
		if n.probed = probe.Member(ctx, n.client, n.access, n.peerURL()); n.probed.Forbidden != nil {
			// Nothing is known of the member, and nothing that is done to it could be checked.
			n.member, n.err = nil, n.probed.Forbidden
		}
	}
	if !n.reachable() || n.probed.Status != nil || n.probed.Denied {
		return nil
	}
	if isRunning(n) {
		n.member.NoticeCrash(ctx)
	}
	if failure, failed := n.member.Failure(ctx); failed && n.member.HasData && !n.member.Relocated {
		n.failure = failure
	}
	if n.member.HasData {
		n.dataID, _, err = n.member.Log().IDs(ctx)
	}
	return err
}

// readList takes the member list from a voter that has just served, or failing
// that from the member that has seen the most.
func (o *observation) readList(ctx context.Context) error {
	voters := o.voters()
	for _, n := range voters {
		if n.probed.ClusterID != voters[0].probed.ClusterID {
			return change.Refuse("members %s and %s serve two different clusters (%s and %s): remove the block of the one that does not belong",
				voters[0].Label(), n.Label(), voters[0].probed.ClusterID, n.probed.ClusterID)
		}
	}
	for _, n := range voters {
		if o.listed = n.probed.Agreed; o.listed == nil {
			ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
			resp, err := n.client.MemberList(ctx)
			cancel()
			if err != nil {
				continue
			}
			o.listed = etcd.Listed(resp.Members)
		}
		o.state.Quorum, o.state.Leader = true, n.probed.Status.Leader
		o.token = cmp.Or(o.token, n.probed.ClusterID)
		return nil
	}
	var lists [][]etcd.ListedMember
	for _, n := range o.where(isRunning) {
		lists = append(lists, n.probed.List)
	}
	o.listed = etcd.Fullest(lists)
	return nil
}

// through is the way to a listed member's client port: from its own host if that
// is reachable, else from another member's.
func (o *observation) through(m etcd.ListedMember) (etcd.Endpoint, bool) {
	for _, n := range o.where((*instance).serves) {
		if n.memberID() == m.ID {
			return n.access.Client, true
		}
	}
	voters := o.voters()
	if len(voters) == 0 || !m.Served() {
		return etcd.Endpoint{}, false
	}
	e := voters[0].access.Client
	e.URL = m.ClientURLs[0]
	return e, true
}

// servesFromAfar asks for the member's ID too: something else may have its address.
func (o *observation) servesFromAfar(ctx context.Context, m etcd.ListedMember) bool {
	e, ok := o.through(m)
	if !ok {
		return false
	}
	c, err := o.cluster.open(e)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, etcd.ProbeTimeout)
	defer cancel()
	status, err := probe.Status(ctx, c)
	return err == nil && status.Header.MemberId == m.ID && (m.Learner || c.Serves(ctx) == nil)
}

// confirm probes the members once more, as the last thing before a step that can cost a vote. An observation also
// downloads, reads files and runs checks, so its probes may be many seconds old.
func (o *observation) confirm(ctx context.Context, step planner.Step) error {
	if !o.state.Quorum {
		return nil
	}
	leader := make(chan uint64, 1)
	go func() { leader <- o.leaderNow(ctx) }()
	up := make([]uint64, len(o.state.Entries))
	parallel.Each(o.state.Entries, func(i int, e planner.Entry) {
		// A member that was down is not asked: the wait for it would age the others' answers.
		if (e.Up || (step.Kind == planner.Promote && e.ID == step.Member)) && o.isUp(ctx, i) {
			up[i] = e.ID
		}
	})
	now := planner.Probe{Up: slices.DeleteFunc(up, func(id uint64) bool { return id == 0 }), Leader: <-leader}
	if !o.state.Holds(step, now) {
		return change.Errorf(change.Outdated, "a member stopped serving, or the leader changed, just before this step")
	}
	return nil
}

func (o *observation) isUp(ctx context.Context, entry int) bool {
	e := o.state.Entries[entry]
	at := o.state.InstanceOf(e)
	if at == planner.None || !o.instances[at].reachable() {
		return o.servesFromAfar(ctx, o.listed[entry])
	}
	c := o.instances[at].client
	if c == nil {
		return false
	}
	err := c.Serves(ctx)
	return err == nil || (e.Learner && etcd.Learner(err))
}

// leaderNow is zero if the voter that is asked does not say.
func (o *observation) leaderNow(ctx context.Context) uint64 {
	voters := o.voters()
	n := voters[max(0, slices.IndexFunc(voters, func(n *instance) bool { return n.probed.Status.Leader == o.state.Leader }))]
	status, err := probe.Status(ctx, n.client)
	if err != nil {
		return 0
	}
	return status.Leader
}
