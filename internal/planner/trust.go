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

// MostCommonCA returns the ID that most members have, and whether another is just as common. It skips empty IDs.
func MostCommonCA(ids []string) (best string, tied bool) {
	counts := map[string]int{}
	for _, id := range ids {
		if id != "" {
			counts[id]++
		}
	}
	for _, id := range ids {
		switch {
		case counts[id] > counts[best]:
			best, tied = id, false
		case counts[id] == counts[best] && id != best:
			tied = true
		}
	}
	return best, tied
}

// CAFacts are what the choice of one of a cluster's two CAs depends on.
type CAFacts struct {
	// Exists is true when some member has run before, and still has its data.
	Exists bool
	// Stored is the ID of the most common CA on the hosts, and Given that of the CA in the files. Either may be empty.
	Stored, Given string
	// Tied is true when another CA is as common as Stored, and HasKey when a host has the private key of Stored.
	Tied, HasKey bool
}

// A CAChoice is the CA to use, or why there is none.
type CAChoice int

// The choices.
const (
	UseGivenCA CAChoice = iota
	UseStoredCA
	GenerateCA
	// CAsDiffer, CAChanged and CAMissing are refusals: a cluster that exists never gets another CA.
	CAsDiffer
	CAChanged
	CAMissing
)

// Choose decides.
func (f CAFacts) Choose() CAChoice {
	switch {
	case f.Exists && f.Tied:
		return CAsDiffer
	case f.Exists && f.Given != "" && f.Stored != "" && f.Given != f.Stored:
		return CAChanged
	case f.Given != "":
		return UseGivenCA
	case f.Stored != "" && (f.HasKey || f.Exists):
		return UseStoredCA
	case f.Exists:
		return CAMissing
	}
	return GenerateCA
}
