package change

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/etcdform/etcdform/internal/hint"
)

// Class says how the engine treats an error.
type Class int

const (
	// Failed is any ordinary error: it may be retried and ignored.
	Failed Class = iota
	// Refused is bad input, or a request that would lose data. Found before the
	// first change, it stops the whole run. It is never retried or ignored.
	Refused
	// Held is a step that is unsafe now but may not be later. It may be retried,
	// is never ignored, and lets independent work go on.
	Held
	// Waiting is a state that ends without etcdform, and is not a failure.
	Waiting
	// Skipped is work that is pointless because of another block's failure.
	Skipped
	// Outdated means that a host or a cluster changed after it was observed. The engine
	// observes again, a bounded number of times.
	Outdated
)

// A Code is the stable name of an error's cause, for programs. None may change. docs/reference/codes.md is generated from these constants.
type Code string

// The codes of particular causes.
const (
	NeedsConsent    Code = "needs_consent"    // The change needs an answer, or `--yes`.
	NeedsDisruption Code = "needs_disruption" // `--no-disruption` leaves steps waiting.
	InvalidPlan     Code = "invalid_plan"     // The saved plan is damaged, or is for other files or another workspace.
	OutdatedPlan    Code = "outdated_plan"    // The files, the variables or the needed changes differ from the plan that was saved or shown.
	OutdatedFiles   Code = "outdated_files"   // The files of `watch` are older than the last apply.
	RestartPending  Code = "restart_pending"  // `auto_restart = false` leaves a restart to you.
	QuorumAtRisk    Code = "quorum_at_risk"   // The step needs members that are down.
	NoQuorum        Code = "no_quorum"        // The cluster has no quorum.
	DataMissing     Code = "data_missing"     // A member has run before, and its data is gone.
	Corrupt         Code = "corrupt"          // The CORRUPT alarm is raised, or a push finds no two members with the same keys.
	DamagedBackup   Code = "damaged_backup"   // A backup does not match its checksums or its manifest.
	Unreachable     Code = "unreachable"      // A host that the block needs, or every member, does not answer.
	Locked          Code = "locked"           // Another run has the lock of the record or of a host.
	Interrupted     Code = "interrupted"      // The run got a signal, or lost a lock.
	InvalidConfig   Code = "invalid_config"   // The files have a mistake.
)

// The codes of an error that has no particular one.
const (
	Other        Code = "failed"  // An ordinary failure.
	otherRefused Code = "refused" // The request is wrong, or would lose data. Trying again does not help.
	otherHeld    Code = "held"    // The step is unsafe now, and may be safe later.
	otherWaiting Code = "waiting" // The block waits for something that needs no etcdform, such as its peers.
	otherSkipped Code = "skipped" // The block was not finished, because of another block.
)

var classCodes = [...]Code{Failed: Other, Refused: otherRefused, Held: otherHeld, Waiting: otherWaiting, Skipped: otherSkipped, Outdated: otherHeld}

type classified struct {
	class Class
	code  Code
	error
}

func (c classified) Unwrap() error { return c.error }

// Errorf is fmt.Errorf for an error of the given class, with this code.
func (c Code) Errorf(class Class, format string, args ...any) error {
	return classified{class, c, fmt.Errorf(format, args...)}
}

// Errorf is fmt.Errorf for an error of the given class. It keeps the code of an error that it wraps.
func Errorf(class Class, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	inner, _ := errors.AsType[classified](err)
	return classified{class, inner.code, err}
}

// Refuse returns an error of class Refused.
func Refuse(format string, args ...any) error { return Errorf(Refused, format, args...) }

// ClassOf returns the outermost class in err's chain.
func ClassOf(err error) Class {
	c, _ := errors.AsType[classified](err)
	return c.class
}

// CodeOf returns the outermost code in err's chain, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	c, _ := errors.AsType[classified](err)
	return cmp.Or(c.code, classCodes[c.class])
}

// A Deferral has the changes that a block waits for.
type Deferral struct{ Changes []Change }

func (d *Deferral) Error() string {
	var list strings.Builder
	for _, c := range d.Changes {
		list.WriteString("\n  - " + c.Summary)
	}
	return "these steps would disrupt. When that is acceptable, apply without " + hint.NoDisruption + ":" + list.String()
}

// Deferred is why a block waits in a run that may not disrupt.
func Deferred(changes []Change) error {
	return NeedsDisruption.Errorf(Waiting, "%w", &Deferral{changes})
}

// Consent is the operator's agreement to changes that are often mistakes.
type Consent bool

type question string

func (q question) Error() string {
	const advice = " If that is meant, apply with " + hint.Yes + "."
	return string(q) + advice
}

// Ask returns nil if consent is given, and otherwise a refusal that Question
// recognises.
func (c Consent) Ask(text string) error {
	if c {
		return nil
	}
	return NeedsConsent.Errorf(Refused, "%w", question(text))
}

// Question returns what an error asks the operator to agree to.
func Question(err error) (string, bool) {
	q, ok := errors.AsType[question](err)
	return string(q), ok
}
