package etcdform

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/etcdform/etcdform/internal/config"
	"github.com/etcdform/etcdform/internal/record"
)

// ErrFailed is wrapped by the error of an operation that ran to its end with
// resources that failed. The [Result] says which, and why.
var ErrFailed = errors.New("a resource failed")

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

// error returns err as callers may see it.
func (f *secretFilter) error(err error) error {
	if locked, ok := errors.AsType[*record.LockedError](err); ok {
		h := locked.Holder
		return &LockedError{
			ID: h.ID, User: f.text(h.User), Machine: f.text(h.Machine), Operation: h.Operation, Since: h.Since, text: f.text(err.Error()),
		}
	}
	var invalid *config.Error
	if !errors.As(err, &invalid) {
		return &filteredError{text: f.text(err.Error()), cause: err}
	}
	public := &ConfigError{Text: f.text(strings.TrimSpace(invalid.Text))}
	for _, d := range invalid.Diagnostics {
		if d.Severity != hcl.DiagError {
			continue
		}
		problem := Problem{Summary: f.text(d.Summary), Detail: f.text(d.Detail)}
		if at := d.Subject; at != nil {
			problem.File, problem.Line, problem.Column = at.Filename, at.Start.Line, at.Start.Column
		}
		public.Problems = append(public.Problems, problem)
	}
	return public
}

// A filteredError answers errors.Is for its cause, but does not unwrap to it,
// since the cause's text may hold a secret.
type filteredError struct {
	text  string
	cause error
}

func (e *filteredError) Error() string        { return e.text }
func (e *filteredError) Is(target error) bool { return errors.Is(e.cause, target) }
