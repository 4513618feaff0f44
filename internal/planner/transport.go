package planner

import (
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/transport"
)

// Staged returns the state with the next Stage on the way to the Goal, if every member has reached the present one.
func (s State) Staged() State {
	if _, lags := s.lagging(s.reachedStage); lags || !s.Quorum || s.Stage >= s.Goal {
		return s
	}
	s.Stage++
	s.Instances = slices.Clone(s.Instances)
	for i := range s.Instances {
		n := &s.Instances[i]
		if address, plain := strings.CutPrefix(n.PeerURL, "http://"); plain && n.Declared && s.Stage.SecurePeers() {
			n.PeerURL, n.Moved, n.DesiredLink.Scheme = "https://"+address, n.HasData, "https"
		}
	}
	s.outdateAll()
	return s
}

func (s State) reachedStage(e Entry, n Instance) bool {
	plain := slices.ContainsFunc(e.PeerURLs, func(url string) bool { return strings.HasPrefix(url, "http://") })
	return n.HasData && !e.Learner && n.Stage >= s.Stage && (s.Stage < transport.Mixed || !plain)
}

// awaitStage names the member that keeps the others from the next stage.
func (s State) awaitStage() Step {
	if e, lags := s.lagging(s.reachedStage); lags && s.Stage < s.Goal {
		return s.waitFor("the move to https", e)
	}
	return Step{}
}
