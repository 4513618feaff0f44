package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
)

// confirm probes the members once more, as the last thing before a step that can cost a vote. An observation also
// downloads, reads files and runs checks, so its probes may be many seconds old.
func (o *observation) confirm(ctx context.Context, step planner.Step) error {
	if !o.state.Quorum {
		return nil
	}
	var now planner.Probe
	var mu sync.Mutex
	var probes sync.WaitGroup
	// A member that was down is not asked: the wait for it would age the others' answers.
	for i, e := range o.state.Entries {
		if e.Up || (step.Kind == planner.Promote && e.ID == step.Member) {
			probes.Go(func() {
				if o.isUp(ctx, i) {
					mu.Lock()
					defer mu.Unlock()
					now.Up = append(now.Up, e.ID)
				}
			})
		}
	}
	probes.Go(func() { now.Leader = o.leaderNow(ctx) })
	probes.Wait()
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
	voters := o.where((*instance).votes)
	n := voters[max(0, slices.IndexFunc(voters, func(n *instance) bool { return n.probed.Status.Leader == o.state.Leader }))]
	status, err := probe.Status(ctx, n.client)
	if err != nil {
		return 0
	}
	return status.Leader
}
