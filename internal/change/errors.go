package change

import (
	"errors"
	"fmt"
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
	// Outdated means that the world moved after it was observed. The engine
	// observes again, a bounded number of times.
	Outdated
)

type classified struct {
	class Class
	error
}

func (c classified) Unwrap() error { return c.error }

// Errorf is fmt.Errorf for an error of the given class.
func Errorf(class Class, format string, args ...any) error {
	return classified{class, fmt.Errorf(format, args...)}
}

// Refuse returns an error of class Refused.
func Refuse(format string, args ...any) error { return Errorf(Refused, format, args...) }

// ClassOf returns the outermost class in err's chain.
func ClassOf(err error) Class {
	if c, ok := errors.AsType[classified](err); ok {
		return c.class
	}
	return Failed
}

type pendingRestart struct{ error }

// PendingRestart returns an error of class Waiting for a restart that the files
// call for and leave to the operator.
func PendingRestart(format string, args ...any) error {
	return classified{Waiting, pendingRestart{fmt.Errorf(format, args...)}}
}

// IsPendingRestart reports whether err comes from PendingRestart.
func IsPendingRestart(err error) bool {
	_, ok := errors.AsType[pendingRestart](err)
	return ok
}
