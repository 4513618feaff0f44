package planner

import (
	"slices"

	"github.com/etcdform/etcdform/internal/change"
)

// A Link is how a member talks to its peers. CAs are named by their IDs. The zero Link is unknown.
type Link struct {
	// Scheme is http or https.
	Scheme string
	// Issuers are the CAs that the member's certificate verifies against, and Trusted those that the member accepts.
	Issuers, Trusted []string
}

// canTalk errs towards yes where a link is unknown. Each peer connects to the other, so trust must go both ways.
func (l Link) canTalk(other Link) bool {
	accepts := func(client, server Link) bool {
		trusted := slices.ContainsFunc(server.Issuers, func(ca string) bool { return slices.Contains(client.Trusted, ca) })
		return trusted || server.Scheme != "https" || client.Scheme == "" || len(server.Issuers) == 0
	}
	return accepts(l, other) && accepts(other, l)
}

// checkLinks refuses a step that gives a member a link which cuts it off from a voter.
func (s State) checkLinks(step Step) error {
	if step.Kind != Start && !step.Kind.Restarts() && step.Kind != AddLearner && step.Kind != Join {
		return nil
	}
	for _, i := range step.Instances {
		for j, other := range s.Instances {
			n, e := s.Instances[i], s.EntryOf(j)
			if i != j && e != nil && !e.Learner && n.Link.canTalk(other.Link) && !n.DesiredLink.canTalk(other.Link) {
				return change.Refuse("%s and %s would not trust each other's peer certificates. "+
					"Change a CA in three applies: trust the old and the new CA, then use the new certificates, then trust only the new CA",
					n.Name, other.Name)
			}
		}
	}
	return nil
}
