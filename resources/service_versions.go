package resources

import (
	"context"
	"slices"

	"github.com/coreos/go-semver/semver"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/member"
)

// checkVersions refuses a version that a member's cluster or data cannot take.
func (g *Services) checkVersions(ctx context.Context, looks []*look) {
	looks = slices.DeleteFunc(slices.Clone(looks), func(l *look) bool { return l.err != nil || !l.runs() || l.access.Proxy })
	each(looks, func(l *look) bool {
		if has := l.Version(); has != nil && *has == l.want.Version && l.HasData {
			return true
		}
		if l.err = versionsAround(l, looks).Check(l.want.Version); l.err == nil {
			var notes []change.Note
			notes, l.err = l.CheckData(ctx, l.access, l.want.Version)
			l.notes = append(l.notes, notes...)
		}
		return true
	})
}

// versionsAround gathers what the members run, or for those that are stopped and
// declared, what they last ran.
func versionsAround(l *look, group []*look) member.Versions {
	view := l.survey()
	v := member.Versions{Complete: true}
	v.Members, v.Cluster = view.Versions()
	last := func(other *look) bool {
		has := other.Version()
		if has != nil && other.HasData {
			v.Members = append(v.Members, *has)
		}
		return has != nil && other.HasData
	}
	if view.Self() == nil {
		last(l)
	}
	for _, p := range view.Peers {
		if p.Silent == nil {
			continue
		}
		at := slices.IndexFunc(group, func(other *look) bool { return other.is(p) })
		if at < 0 || !last(group[at]) {
			v.Complete = false
		}
	}
	if !l.HasData && !slices.ContainsFunc(view.Peers, func(p member.Peer) bool { return p.Served() }) {
		// Founders have no level yet, and only need to be within a minor of one another.
		v.Cluster = nil
		v.Members = slices.DeleteFunc(v.Members, func(has semver.Version) bool { return l.want.Version.Minor+1 == has.Minor })
	}
	return v
}
