package planner

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/hint"
)

// A Phase is how far a rotation of the CAs has come. etcd reads its CAs when it starts, and its own certificates at each
// handshake, so the first and the last phase restart each member, and the middle phase restarts none.
type Phase int

// The phases, in order.
const (
	NoRotation Phase = iota
	// TrustBoth has members that are to trust the old and the new CAs, and present certificates from the old ones.
	TrustBoth
	// UseNew has members that present certificates from the new CAs.
	UseNew
	// DropOld has members that are to trust only the new CAs.
	DropOld
)

// Rotation is the state of a change of both CAs.
type Rotation struct {
	Phase Phase
	// KeepOld stops the rotation while clients that know only the old CA still work.
	KeepOld bool
	// ClientsPending is true while a client that etcdform manages lacks the new CA, or a certificate from it.
	ClientsPending bool
	// OldKeyMissing is true when the old CAs can sign nothing more.
	OldKeyMissing bool
	// Expired is true when the old certificates can open no new connection.
	Expired bool
}

// Revocation is the state of the list of revoked client certificates.
type Revocation struct {
	// Pending is true when the files revoke a certificate that is not on the list.
	Pending bool
	// First is true when the members have no list yet. etcd reads it at each handshake, but learns of it only at a start.
	First bool
}

// rotate takes the step between two phases. The rolls are ordinary ones.
func (s State) rotate() Step {
	r := s.Rotation
	if r.Phase == NoRotation {
		return Step{}
	}
	if e, lags := s.lagging(s.followsRotation); lags {
		return s.waitFor("the rotation of the CAs", e)
	}
	switch {
	case r.Phase == DropOld:
		return Step{Kind: FinishRotation}
	case r.ClientsPending:
		return Step{Kind: ReissueClients}
	case r.KeepOld:
		return Step{}
	case r.Phase == TrustBoth:
		return Step{Kind: ReissueMembers}
	}
	return Step{Kind: DropOldCA}
}

func (s State) followsRotation(_ Entry, n Instance) bool {
	// A member that is stopped will load the files that it has by then.
	return !n.Running || (n.TrustsNew && (s.Rotation.Phase < DropOld || !n.TrustsOld))
}

// AllTrustNew reports whether a certificate from the new CAs is sure to get into every member.
func (s State) AllTrustNew() bool {
	_, lags := s.lagging(func(_ Entry, n Instance) bool { return n.TrustsNew })
	return s.Quorum && !lags
}

// restartExpired is the only step that gives up a quorum in a cluster of three or more. A process that has loaded an expired CA
// accepts no new connection, so no member that restarts can talk to one that has not.
func (s State) restartExpired() Step {
	old := s.instances(func(_ int, n Instance) bool { return n.Declared && n.Running && n.HasData && !n.TrustsNew })
	switch {
	case !s.Rotation.Expired || len(old) == 0:
		return Step{}
	case s.NoDisruption || s.Some(func(n Instance) bool { return n.Declared && !n.Reachable }):
		return stop(change.Refused, "the old certificates have expired, so all members must restart together. "+
			"Make every member's host reachable, and apply without "+hint.NoDisruption)
	}
	return on(RestartAll, old...)
}

// lagging returns a listed member that etcdform cannot bring into the next phase of a change, or that is not ready for it.
func (s State) lagging(ready func(Entry, Instance) bool) (Entry, bool) {
	at := slices.IndexFunc(s.Entries, func(e Entry) bool {
		at := s.InstanceOf(e)
		if at == None {
			return true
		}
		n := s.Instances[at]
		return !n.Reachable || !n.Declared || n.Blocked || !ready(e, n)
	})
	if at == None {
		return Entry{}, false
	}
	return s.Entries[at], true
}

// waitFor is the end of a run whose change lags behind at one member.
func (s State) waitFor(what string, e Entry) Step {
	switch at := s.InstanceOf(e); {
	case at == None:
		return stop(change.Held, "%s waits for %s, which is not in the files: declare that member, or remove it with apply "+hint.Prune, what, e.Name)
	case s.Instances[at].Manual && e.Up:
		// The operator is told of the pending restart.
		return Step{}
	}
	return stop(change.Held, "%s waits for %s, since it needs every member. %s", what, e.Name, s.resumeAdviceOr(downAdvice))
}
