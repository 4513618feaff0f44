package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdform/etcdform/internal/change"
)

// An Absence is why a member would be taken away, as the verb for a message.
type Absence string

// The absences.
const (
	// ToRestart brings the member back at once.
	ToRestart Absence = "restart"
	// ToStop leaves the member down, and still a voter.
	ToStop Absence = "stop"
	// ToDrain is ToStop for the length of some work on the host.
	ToDrain Absence = "drain"
	// ToRemove takes the member off the member list.
	ToRemove Absence = "remove"
	// ToUpgrade is a restart into the next minor. ToUpgrade, ToDowngrade and ToDefragment need every voter up.
	ToUpgrade    Absence = "upgrade"
	ToDowngrade  Absence = "downgrade"
	ToDefragment Absence = "defragment"
)

// A Margin is how many voters a cluster has while members are away, and how many of those are up.
type Margin struct{ Size, Up int }

// Quorum is the number of voters that a write needs.
func Quorum(size int) int { return size/2 + 1 }

// Outvoted returns the indexes of the answers that no quorum of size voters shares. Without a majority, it returns every index.
func Outvoted[Answer comparable](answers []Answer, size int) (odd []int) {
	alike := map[Answer]int{}
	for _, answer := range answers {
		alike[answer]++
	}
	for i, answer := range answers {
		if alike[answer] < Quorum(size) {
			odd = append(odd, i)
		}
	}
	return odd
}

// Pauses reports whether the cluster has no quorum meanwhile.
func (m Margin) Pauses() bool { return m.Up < Quorum(m.Size) }

func (m Margin) String() string {
	if m.Pauses() {
		return fmt.Sprintf("(a cluster of %d pauses meanwhile)", m.Size)
	}
	return fmt.Sprintf("(%d of %d voters stay up, %d needed)", m.Up, m.Size, Quorum(m.Size))
}

// MayTakeAway decides whether a listed member may be taken away, together with any others. It is the only such decision:
// clusters, services, pruning and defragmentation all ask here. The error has no advice, which depends on the caller.
func (s State) MayTakeAway(why Absence, id uint64, others ...uint64) (Margin, error) {
	e := s.Entry(id)
	var m Margin
	var down []string
	for _, voter := range s.Entries {
		away := voter.ID == id || slices.Contains(others, voter.ID)
		if voter.Learner || (away && why == ToRemove) {
			continue
		}
		m.Size++
		switch {
		case !voter.Up && (voter.ID != id || why == ToDefragment):
			down = append(down, voter.Name)
		case voter.Up && !away:
			m.Up++
		}
	}
	refuse := func(code change.Code, format string, args ...any) (Margin, error) {
		return m, code.Errorf(change.Held, "cannot %s %s: %s", why, e.Name, fmt.Sprintf(format, args...))
	}
	switch {
	case (why == ToUpgrade || why == ToDowngrade || why == ToDefragment) && len(down) > 0:
		return refuse(change.QuorumAtRisk, "%s, and this needs every voter up", areDown(down))
	case !s.Quorum || e.ID == 0 || e.Learner || (why == ToRemove && !e.Up):
		// There is no vote to lose.
		return m, nil
	case s.Corrupt && e.Up && !s.rejoins(e):
		return refuse(change.Corrupt, "the CORRUPT alarm is raised, and this member may have the only correct keys")
	case !m.Pauses():
		return m, nil
	case why != ToStop && why != ToDrain && why != ToRemove && m.Size <= 2 && e.Up && len(down) == 0:
		// A healthy cluster of one or two has no choice but to pause.
		return m, nil
	case len(down) > 0:
		return refuse(change.QuorumAtRisk, "%s, so the quorum would be lost", areDown(down))
	}
	return refuse(change.QuorumAtRisk, "only %d of %d voters would be up, so the quorum would be lost", m.Up, m.Size)
}

func areDown(names []string) string {
	if len(names) == 1 {
		return names[0] + " is down"
	}
	return strings.Join(names, ", ") + " are down"
}

// SortForRoll puts members in the order in which they are taken away. Those that are down come first, since they cost
// nothing. The leader comes last, so that leadership moves once.
func SortForRoll[M any](members []M, role func(M) (up, leads bool)) {
	rank := func(m M) int {
		switch up, leads := role(m); {
		case !up:
			return 0
		case !leads:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(members, func(a, b M) int { return rank(a) - rank(b) })
}
