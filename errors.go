package etcdform

import (
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
)

// ErrFailed is wrapped by the error of an operation that ran to its end with
// resources that failed. The [Result] says which, and why.
var ErrFailed = errors.New("a resource failed")

// LockedError is the error of an operation whose record another run has locked.
type LockedError struct {
	// ID is what [Config.Unlock] takes.
	ID string
	// User on Machine has been running Operation, such as "apply", since Since.
	User, Machine, Operation string
	Since                    time.Time

	text string
}

func (e *LockedError) Error() string { return e.text }

// ConfigError is one or more mistakes in the configuration.
type ConfigError struct {
	// Text shows them all, with file, line and snippet.
	Text     string
	Problems []Problem
}

func (e *ConfigError) Error() string { return e.Text }

// Problem is one mistake. File is empty if it has no place in the files.
type Problem struct {
	Summary, Detail string
	File            string
	Line, Column    int
}

// ErrorCode returns a stable word for the cause of an error of this package, such as "locked", and "" for nil.
func ErrorCode(err error) string {
	switch {
	case errors.As(err, new(*LockedError)):
		return string(change.Locked)
	case errors.As(err, new(*ConfigError)):
		return string(change.InvalidConfig)
	}
	return string(change.CodeOf(err))
}

// error returns err as callers may see it, and passes nil on.
func (f secretFilter) error(err error) error {
	if err == nil {
		return nil
	}
	if locked, ok := errors.AsType[*record.LockedError](err); ok {
		h := locked.Holder
		return &LockedError{
			ID: h.ID, User: f.Text(h.User), Machine: f.Text(h.Machine), Operation: h.Operation, Since: h.Since, text: f.Text(err.Error()),
		}
	}
	invalid, ok := errors.AsType[*config.Error](err)
	if !ok {
		return change.CodeOf(err).Errorf(change.Failed, "%w", f.Error(err))
	}
	public := &ConfigError{Text: f.Text(strings.TrimSpace(invalid.Text))}
	for _, d := range invalid.Diagnostics {
		if d.Severity != hcl.DiagError {
			continue
		}
		problem := Problem{Summary: f.Text(d.Summary), Detail: f.Text(d.Detail)}
		if at := d.Subject; at != nil {
			problem.File, problem.Line, problem.Column = at.Filename, at.Start.Line, at.Start.Column
		}
		public.Problems = append(public.Problems, problem)
	}
	return public
}
