package planner

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
)

// Downgrade is the state of etcd's own downgrade. Once that is enabled, the leader lowers the cluster's version, each member
// converts its data, and only then can an older etcd start on it.
type Downgrade struct {
	Enabled bool
	// Unwanted is true when the files ask for the newer minor again.
	Unwanted bool
	// Complete is true when every member runs the older minor. The leader then ends the downgrade by itself.
	Complete bool
	// From is the version to go back to, for messages.
	From string
}

func (s State) lowers() bool { return s.Some(func(n Instance) bool { return n.Lowers }) }

// mayLower reports whether a member may restart into the older minor.
func (s State) mayLower() bool {
	return s.Downgrade.Enabled && !slices.ContainsFunc(s.Entries, func(e Entry) bool {
		at := s.InstanceOf(e)
		return at != None && s.Instances[at].Lowers && !s.Instances[at].Converted
	})
}

// defersJoining is true during a downgrade. A new member replays the leader's log, and an older etcd exits at the entry
// with the newer version. A leader that has restarted since sends a snapshot instead.
func (s State) defersJoining() bool { return s.lowers() || s.Downgrade.Complete }

func (s State) apartFromDowngrade() Step {
	return stop(change.Refused, "members cannot be added, removed or replaced together with a downgrade: "+
		"set version back to %s, make that change, and then lower version again", s.Downgrade.From)
}

// checkDowngrade refuses to begin a downgrade together with a change of membership.
func (s State) checkDowngrade() Step {
	if !s.lowers() || s.Downgrade.Enabled {
		return Step{}
	}
	joins := s.instances(func(i int, n Instance) bool { return n.Declared && n.Reachable && s.EntryOf(i) == nil })
	if len(joins) > 0 || slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.Learner || s.rejoins(e) || (s.leaving(e) && e.Up) }) {
		return s.apartFromDowngrade()
	}
	return Step{}
}

func (s State) endDowngrade() Step {
	switch {
	case s.Downgrade.Unwanted:
		return Step{Kind: CancelDowngrade}
	case s.Downgrade.Complete:
		return Step{Kind: AwaitDowngrade}
	}
	return Step{}
}

// beginDowngrade needs every member, since the leader lowers the version only when every member has reported its version.
func (s State) beginDowngrade() Step {
	if !s.lowers() || s.mayLower() {
		return Step{}
	}
	for _, e := range s.Entries {
		if at := s.InstanceOf(e); !e.Up || (!s.leaving(e) && (at == None || !s.Instances[at].Reachable)) {
			return s.waitFor("the downgrade", e)
		}
	}
	switch _, err := s.MayTakeAway(ToDowngrade, s.Leader); {
	case err != nil:
		return s.held(err, downAdvice)
	case s.Downgrade.Enabled:
		return Step{Kind: AwaitDowngrade}
	case s.VersionLags:
		// etcd takes only a target that is one minor below the cluster's version.
		return Step{Kind: AwaitVersion}
	}
	return Step{Kind: EnableDowngrade}
}
