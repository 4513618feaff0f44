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

// A Code is the stable name of an error's cause, for programs. docs/commands.md lists them, and none may change.
type Code string

// The codes. An error with none of these has the code of its class.
const (
	NeedsConsent    Code = "needs_consent"
	NeedsDisruption Code = "needs_disruption"
	InvalidPlan     Code = "invalid_plan"
	OutdatedPlan    Code = "outdated_plan"
	OutdatedFiles   Code = "outdated_files"
	RestartPending  Code = "restart_pending"
	QuorumAtRisk    Code = "quorum_at_risk"
	NoQuorum        Code = "no_quorum"
	DataMissing     Code = "data_missing"
	Corrupt         Code = "corrupt"
	DamagedBackup   Code = "damaged_backup"
	Unreachable     Code = "unreachable"
	Locked          Code = "locked"
	Interrupted     Code = "interrupted"
	InvalidConfig   Code = "invalid_config"
)

// Other is the code of an ordinary error.
const Other Code = "failed"

var classCodes = [...]Code{Failed: Other, Refused: "refused", Held: "held", Waiting: "waiting", Skipped: "skipped", Outdated: "held"}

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
		list.WriteString("\n  " + c.Summary)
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
