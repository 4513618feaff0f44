package change

import (
	"errors"

	"github.com/etcdform/etcdform/internal/hint"
)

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
