package planner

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
