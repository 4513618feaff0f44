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
	observed = slices.DeleteFunc(slices.Clone(observed), func(l *observation) bool { return l.err != nil || !l.service.runs() || l.access.Proxy })
	parallel.Each(observed, func(_ int, l *observation) {
		if has := l.member.Version(); has != nil && *has == l.desired.Version && l.member.HasData {
			return
		}
		if l.err = versionsAround(l, observed).Check(l.desired.Version); l.err == nil {
			var notes []change.Note
			notes, l.err = l.service.dataCheck.Run(ctx, l.member, l.access, l.desired.Version)
			l.notes = append(l.notes, notes...)
		}
	})
}

// versionsAround gathers what the members run, or for those that are stopped and
// declared, what they last ran.
func versionsAround(l *observation, group []*observation) planner.Versions {
	view := l.peers()
	v := planner.Versions{Complete: true}
	v.Members, v.Cluster = view.Versions()
	last := func(other *observation) bool {
		has := other.member.Version()
		if has != nil && other.member.HasData {
			v.Members = append(v.Members, *has)
		}
		return has != nil && other.member.HasData
	}
	if view.Self() == nil {
		last(l)
	}
	for _, p := range view.Peers {
		if p.Unreachable == nil {
			continue
		}
		at := slices.IndexFunc(group, func(other *observation) bool { return other.service.is(p) })
		if at < 0 || !last(group[at]) {
			v.Complete = false
		}
	}
	if !l.member.HasData && !slices.ContainsFunc(view.Peers, func(p probe.Peer) bool { return p.Served() }) {
		// The members of a new cluster have no level yet, and only need to be within a minor of one another.
		v.Cluster = nil
		v.Members = slices.DeleteFunc(v.Members, func(has semver.Version) bool { return l.desired.Version.Minor+1 == has.Minor })
	}
	return v
}
