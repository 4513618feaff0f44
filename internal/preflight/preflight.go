// Package preflight finds what on a host would stop a member that is about to start. It writes nothing. What it cannot observe, or
// cannot be sure of, is at most a warning.
package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/host"
	"github.com/etcdform/etcdform/internal/parallel"
	"github.com/etcdform/etcdform/internal/spec"
	"github.com/etcdform/etcdform/providers"
)

// A Start is a member's next start on its host.
type Start struct {
	Host    host.Host
	Facts   host.Facts
	Manager providers.Properties
	Spec    *spec.Member
	Service providers.Service
	// Changes are made before the start.
	Changes []change.Change
	// Installed is true when etcdform manages the service's program.
	Installed bool
	HasData   bool
	// DataSpace is the room that the data directory needs, in bytes.
	DataSpace int64

	// Listeners are the host's addresses that the service takes, and Former those that the member has had so far.
	Listeners, Former []spec.Listener
	// BootUnits returns the other units that the host starts at boot, which may still be being read.
	BootUnits func() []providers.BootUnit

	limits providers.Limits
}

// Check returns the warnings, and every reason to refuse the start.
func (s Start) Check(ctx context.Context) (notes change.Notes, err error) {
	if s.Manager.Sandbox != nil {
		if s.limits, err = s.Manager.Sandbox.Limits(ctx, s.Service); err != nil {
			return nil, err
		}
	}
	checks := []func(context.Context, *findings) error{s.checkAddresses, s.checkPlainProcess, s.checkBootUnits, s.checkPaths, s.checkPurge, s.noteWithheld}
	all, err := parallel.TryMap(checks, func(check func(context.Context, *findings) error) (*findings, error) {
		found := &findings{uncertain: s.limits.Uncertain}
		return found, check(ctx, found)
	})
	if err != nil {
		return nil, err
	}
	var refusals []error
	for _, found := range all {
		notes, refusals = append(notes, found.notes...), append(refusals, found.refusals...)
	}
	return notes, errors.Join(refusals...)
}

func (s Start) noteWithheld(_ context.Context, found *findings) error {
	for _, name := range s.limits.Withheld {
		found.notes.Addf(change.Remark, "%s sets %s for its services, but the files do not, so %s does not get it", s.Host.Name(), name, s.Service.Unit)
	}
	return nil
}

// findings are one check's results.
type findings struct {
	notes    change.Notes
	refusals []error
	// uncertain is as in providers.Limits.
	uncertain string
	causes    []string
}

// isNew reports whether a cause, such as a directory that several paths lie in, is met for the first time.
func (f *findings) isNew(cause string) bool {
	known := slices.Contains(f.causes, cause)
	f.causes = append(f.causes, cause)
	return !known
}

func (f *findings) warn(format string, args ...any) { f.notes.Addf(change.Warning, format, args...) }

func (f *findings) refuse(format string, args ...any) {
	f.refusals = append(f.refusals, change.Refuse(format, args...))
}

// report is refuse for a fault that is fatal, and otherwise warn.
func (f *findings) report(fatal bool, format string, args ...any) {
	if fatal {
		f.refuse(format, args...)
	} else {
		f.warn(format, args...)
	}
}

// suspect is refuse for a fault that the operator's own additions to the service may cure as it starts.
func (f *findings) suspect(format string, args ...any) {
	if f.uncertain != "" {
		format, args = "unless %s changes this, "+format, append([]any{f.uncertain}, args...)
	}
	f.report(f.uncertain == "", format, args...)
}
