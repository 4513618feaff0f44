package resources

import (
	"fmt"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/keyspace"
)

// prefixDiffKeys is how many keys the diff of one change names. It keeps the size
// of a plan independent of the number of keys.
const prefixDiffKeys = 1000

// describe returns a change, without Do, for steps that all set or all delete.
// Deleted values are not shown: they are somebody else's, and may be secret.
func (p *Prefix) describe(steps []keyStep) change.Change {
	under := Key{Key: p.Prefix}
	switch len(steps) {
	case 0:
		return change.Change{}
	case 1:
		return change.Change{Kind: steps[0].kind(), Subject: under.name(), Summary: steps[0].summary(), Diff: steps[0].diff}
	}
	var diff strings.Builder
	for _, step := range steps[:min(len(steps), prefixDiffKeys)] {
		if step.sets() {
			diff.WriteString(" " + step.name() + "\n" + step.diff)
		} else {
			diff.WriteString("-" + step.name() + "\n")
		}
	}
	if more := len(steps) - prefixDiffKeys; more > 0 {
		fmt.Fprintf(&diff, " (and %d more, not listed)\n", more)
	}
	summary := fmt.Sprintf("%s %d keys under %s", steps[0].Action, len(steps), under.name())
	return change.Change{Kind: steps[0].kind(), Subject: under.name(), Summary: summary, Diff: diff.String()}
}

// prefixKeyDiff is a key's diff without file headers, and for an entry whose TTL
// was not read.
func prefixKeyDiff(key *Key, found keyspace.Entry) string {
	leased := found.Leased
	found.Leased = false
	diff := key.diff(found, 0)
	if strings.HasPrefix(diff, "--- ") {
		_, hunks, _ := strings.Cut(diff, "\n@@ ")
		diff = "@@ " + hunks
	}
	if leased {
		diff += "-ttl\n"
	}
	return diff
}
