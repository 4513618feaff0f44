package engine

import "github.com/etcdform/etcdform/internal/change"

// Status is how a block ended. In a plan, Changed means that it would change.
type Status string

// The statuses, spelled as reports spell them.
const (
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
	Waiting   Status = "waiting"
	Failed    Status = "failed"
	Ignored   Status = "ignored"
	Skipped   Status = "skipped"
)

// A Result has an outcome for every block, however the run ended.
type Result struct {
	// Outcomes are in an order in which their nodes could have run.
	Outcomes []Outcome
	// Refused says that the check stopped the run before its first change.
	Refused bool
	// Interrupted is the cause of the context's cancellation, or nil.
	Interrupted error
}

// An Outcome is what became of one block.
type Outcome struct {
	Address, Host string
	Status        Status
	// Steps are the changes that were made or, in a plan, would be.
	Steps []Step
	Notes []change.Note
	// Err is the failure, or the reason for waiting or being skipped.
	Err error
	// Action is the summary of the change that Err came from, if one did.
	Action string
}

// A Step is a change as it is reported.
type Step struct {
	Kind                   change.Kind
	Subject, Summary, Diff string
	// Disruption numbers a run's disruptive steps from 1, and is 0 for others.
	Disruption int

	shared string
}

// collect joins the outcomes of nodes. Planned work that is shared goes to the
// first block that asks for it, here rather than while nodes race, so that the
// same plan always reads the same.
func collect(nodes []*nodeRun) *Result {
	result := &Result{}
	reported := map[string]bool{}
	disruptions := 0
	for _, n := range nodes {
		for _, b := range n.blocks {
			outcome := b.outcome()
			outcome.Steps = nil
			for _, step := range b.steps {
				if step.shared != "" {
					if reported[step.shared] {
						continue
					}
					reported[step.shared] = true
				}
				if step.Disruption > 0 {
					step.Disruption += disruptions
				}
				outcome.Steps = append(outcome.Steps, step)
			}
			if outcome.Status == Changed && len(outcome.Steps) == 0 {
				outcome.Status = Unchanged
			}
			result.Outcomes = append(result.Outcomes, outcome)
		}
		disruptions += n.disruptions
	}
	return result
}
