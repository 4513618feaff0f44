package defrag

import (
	"context"
	"slices"
	"time"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/etcd"
	"github.com/etcdform/etcdform/internal/member"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/spec"
)

// IfNeeded defragments the members that the maintenance block says are due, and never the leader.
type IfNeeded struct {
	Defrag
	Maintenance spec.Maintenance
	// EndsAlarm lets a space alarm be ended at any time, as Defrag does. That compacts the whole history.
	EndsAlarm bool
	// Cuts may be nil.
	Cuts func(context.Context) ([]planner.Cut, error)

	// done has the members that this run has defragmented, so that a small ratio cannot keep it going.
	done    []uint64
	alarmed bool
}

func (d *IfNeeded) Plan(ctx context.Context) change.Plan {
	if d.alarmed {
		return d.Defrag.Plan(ctx)
	}
	plan := d.noteSizes()
	now, refusal := d.probe(ctx)
	if len(now.voters) == 0 {
		return plan.Fail(d.Address, refusal)
	}
	if len(now.alarms) > 0 && d.EndsAlarm {
		d.alarmed, d.sizes = true, nil
		return d.Defrag.Plan(ctx)
	}
	due := slices.DeleteFunc(slices.Clone(now.voters), func(v voter) bool {
		return slices.Contains(d.done, v.id()) || !d.Maintenance.Fragmented(v.status.DbSize, v.status.DbSizeInUse)
	})
	switch {
	case len(due) == 0:
		return plan
	case !d.Maintenance.Window.Has(time.Now()):
		return plan.Fail(d.Address, change.Errorf(change.Waiting, "a defragmentation is due, and waits for the window %s", d.Maintenance.Window.Text))
	case refusal != nil:
		return plan.Fail(d.Address, refusal)
	}
	step, err := d.nextStep(ctx, now, due)
	if err != nil {
		return plan.Fail(d.Address, err)
	}
	plan.Add(d.Address, "", step)
	return plan
}

func (d *IfNeeded) nextStep(ctx context.Context, now probed, due []voter) (c change.Change, err error) {
	var ids []uint64
	for _, v := range due {
		if version, err := semver.NewVersion(v.status.Version); err == nil {
			if bug, _ := member.DataBugOf(*version); bug.Unfit {
				return c, change.Errorf(change.Held, "%s is not defragmented, since %s: %s", v.name, bug.Fact, bug.Advice)
			}
		}
		ids = append(ids, v.id())
	}
	if d.Cuts != nil && now.state.NextDefragment(ids).Kind == planner.TransferLeadership {
		if now.state.Cuts, err = d.Cuts(ctx); err != nil {
			return c, err
		}
	}
	step := now.state.NextDefragment(ids)
	if step.Kind == planner.Stop {
		return c, step.Err
	}
	v := now.voters[slices.IndexFunc(now.voters, func(v voter) bool { return v.id() == step.Member })]
	if step.Kind == planner.TransferLeadership {
		return change.Change{Kind: change.TransferLeadership, Subject: v.name, Summary: "transfer leadership to " + v.name, Replans: true,
			Do: func(ctx context.Context) error { return transfer(ctx, now, v) }}, nil
	}
	return change.Change{Kind: change.Defragment, Subject: v.name, Summary: v.describe(), Replans: true, Do: func(ctx context.Context) error {
		if err := checkDefragSpace(ctx, due); err != nil {
			return err
		} else if err := confirm(ctx, now); err != nil {
			return err
		}
		d.done = append(d.done, v.id())
		return d.defragment(ctx, v)
	}}, nil
}

// confirm probes once more, as the last thing before a step.
func confirm(ctx context.Context, planned probed) error {
	now, err := probeVoters(ctx, planned.placements)
	if err == nil && now.state.Leader != planned.state.Leader {
		return change.Errorf(change.Outdated, "the leader changed just before this step")
	}
	return err
}

func transfer(ctx context.Context, planned probed, to voter) error {
	if err := confirm(ctx, planned); err != nil {
		return err
	}
	leader := planned.voters[len(planned.voters)-1]
	err := onMember(ctx, leader.Client, 3*etcd.ProbeTimeout, func(ctx context.Context, c *etcd.Client) error {
		_, err := c.MoveLeader(ctx, to.id())
		return err
	})
	if err != nil {
		return change.Errorf(change.Outdated, "leadership did not move: %w", err)
	}
	// The next plan must not meet a member that is between two leaders.
	return change.Poll(ctx, 3*etcd.ProbeTimeout, func() (bool, error) {
		now, err := probeVoters(ctx, planned.placements)
		return err == nil && now.state.Leader != leader.id(), err
	})
}
