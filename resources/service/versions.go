package service

import (
	"context"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/planner"
	"github.com/etcdform/etcdform/internal/probe"
)

// checkVersions refuses a version that a member's cluster or data cannot take.
func (g *Group) checkVersions(ctx context.Context, observed []*observation) {
	observed = slices.DeleteFunc(slices.Clone(observed), func(o *observation) bool { return o.err != nil || !o.service.runs() || o.access.Proxy })
	parallel.Each(observed, func(_ int, o *observation) {
		if current := o.member.Version(); current != nil && *current == o.desired.Version && o.member.HasData {
			return
		}
		if o.err = versionsAround(o, observed).Check(o.desired.Version); o.err == nil {
			var notes []change.Note
			notes, o.err = o.service.dataCheck.Run(ctx, o.member, o.access, o.desired.Version)
			o.notes = append(o.notes, notes...)
		}
	})
}

// versionsAround gathers what the members run, or for those that are stopped and
// declared, what they last ran.
func versionsAround(o *observation, group []*observation) planner.Versions {
	view := o.peers()
	v := planner.Versions{Complete: true, Uncoordinated: true}
	v.Members, v.Cluster = view.Versions()
	addLastVersion := func(other *observation) (known bool) {
		current := other.member.Version()
		if current == nil || !other.member.HasData {
			return false
		}
		v.Members = append(v.Members, *current)
		return true
	}
	if view.Self() == nil {
		addLastVersion(o)
	}
	for _, p := range view.Peers {
		if p.Unreachable == nil {
			continue
		}
		at := slices.IndexFunc(group, func(other *observation) bool { return other.service.is(p) })
		if at < 0 || !addLastVersion(group[at]) {
			v.Complete = false
		}
	}
	if !o.member.HasData && !slices.ContainsFunc(view.Peers, probe.Peer.Served) {
		// The members of a new cluster have no level yet, and only need to be within a minor of one another.
		v.Cluster = nil
		v.Members = slices.DeleteFunc(v.Members, func(current semver.Version) bool { return o.desired.Version.Minor+1 == current.Minor })
	}
	return v
}
