package resources

import (
	"context"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
)

// OrphanMember is a member whose service or cluster has left the files. Its
// host's description says what the Spec cannot.
type OrphanMember struct {
	Address string
	Spec    *member.Spec
	Site    *Site
	// Taken are the units of the members that the files put on the same host.
	Taken []string
}

// OrphanMembers go together, since they may share binaries. Their data stays, and
// no cluster's membership is changed.
type OrphanMembers struct {
	Members []OrphanMember
	// Declared are the members that the files still have.
	Declared []Seat
}

// Plan implements change.Resource.
func (all OrphanMembers) Plan(ctx context.Context) (plan change.Plan) {
	removals, stopping := make([]Removal, len(all.Members)), make([]*member.Member, len(all.Members))
	seats := slices.Clone(all.Declared)
	for i, o := range all.Members {
		m, err := member.Observe(ctx, o.Spec)
		if err == nil {
			removals[i], err = o.removal(ctx, m, &plan)
		}
		if err != nil {
			plan.Fail(o.Address, err)
		} else if len(removals[i].Stop) > 0 {
			stopping[i] = m
			seats = append(seats, Seat{Site: o.Site, PeerURLs: member.URLs(m.Actual, "initial_advertise_peer_urls"), Leaves: true})
		}
	}
	for i, o := range all.Members {
		if stopping[i] == nil {
			continue
		}
		if err := o.keepsQuorum(ctx, stopping[i], seats); err != nil {
			plan.Fail(o.Address, err)
			continue
		}
		if o.Spec.Cluster == "" && len(member.Configured(stopping[i].Actual)) > 1 {
			plan.Notef(o.Address, change.Warning, "its peers still count it as a voter: if they stay, run `etcdctl member remove ID`, with its ID from `etcdctl member list`")
		}
		// One at a time: a leader that stops waits many seconds to hand over to a
		// peer that is stopping too.
		plan.Add(o.Address, "", removals[i].Stop...)
	}
	// A member that could not be seen may still run the binaries.
	if len(plan.Problems) == 0 {
		for i, o := range all.Members {
			plan.Add(o.Address, "", removals[i].Afterwards...)
		}
	}
	return plan
}

// Destroy implements change.Resource.
func (all OrphanMembers) Destroy(ctx context.Context, _ bool) change.Plan { return all.Plan(ctx) }

func (o OrphanMember) removal(ctx context.Context, m *member.Member, plan *change.Plan) (Removal, error) {
	switch {
	case m.Description == nil || m.Description.Cluster != o.Spec.Cluster:
		// Whatever has the name now is not what was recorded.
		return Removal{}, nil
	case slices.Contains(o.Taken, m.Has.Unit):
		plan.Notef(o.Address, change.Warning, "%s stays, since the files declare it for another member", m.Has.Unit)
		return Removal{}, nil
	}
	removal, err := o.Site.PlanRemoval(ctx, m, false, false)
	if len(removal.Stop) > 0 && m.HasData {
		plan.Notef(o.Address, change.Remark, "the data in %s is kept", m.Has.DataDir)
	}
	return removal, err
}
