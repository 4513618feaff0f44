package etcdform

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
	"github.com/etcdform/etcdform/internal/run"
)

// Format is the version of the JSON form of [Result] and [StatusResult]. New
// fields do not change it.
const Format = 1

// Result is what a plan, an apply or a destroy found and did. An operation
// always returns one, also along with an error.
type Result struct {
	Format    int        `json:"format"`
	Summary   Summary    `json:"summary"`
	Resources []Resource `json:"resources"`
	// Snapshot is the one that was pushed, verified or restored.
	Snapshot *SnapshotInfo `json:"snapshot,omitempty"`
	// Orphans are the blocks that were applied and that the files no longer have.
	// They stay until an Apply with [ApplyOptions.Prune].
	Orphans []string `json:"orphans,omitempty"`
	// Unreachable are the hosts that could not be logged in to.
	Unreachable []HostFailure `json:"unreachable,omitempty"`
	// Refused says that a check stopped the run before its first change.
	Refused bool `json:"refused,omitempty"`
	// Questions are set when they are all that refused the run. If the operator
	// agrees to them, apply again with [ApplyOptions.Confirmed].
	Questions []string `json:"questions,omitempty"`
	// Interrupted says that the context was cancelled or a lock was lost.
	Interrupted bool `json:"interrupted,omitempty"`
	// Error is a failure of the run as a whole, rather than of a resource.
	Error string `json:"error,omitempty"`
	// Code is the [ErrorCode] of Error.
	Code string `json:"code,omitempty"`
}

// HostFailure says why a host is unreachable. The errors of the resources that needed the host repeat Error.
type HostFailure struct {
	Host  string `json:"host"`
	Error string `json:"error"`
}

// Summary counts resources by status.
type Summary struct {
	Changed   int `json:"changed"`
	Unchanged int `json:"unchanged"`
	Waiting   int `json:"waiting"`
	Failed    int `json:"failed"`
	Ignored   int `json:"ignored"`
	Skipped   int `json:"skipped"`
}

// Status is how a resource ended.
type Status string

// The statuses. Only Failed makes an operation fail.
const (
	// Changed means, in a plan, that the resource would change.
	Changed   Status = "changed"
	Unchanged Status = "unchanged"
	// Waiting is a state that ends without etcdform, such as a lack of peers.
	Waiting Status = "waiting"
	Failed  Status = "failed"
	// Ignored is a failure under ignore_failure.
	Ignored Status = "ignored"
	Skipped Status = "skipped"
)

// Resource is what became of one block.
type Resource struct {
	Address string `json:"address"`
	Host    string `json:"host,omitempty"`
	Status  Status `json:"status"`
	// Changes were made, whatever the status, or in a plan would be.
	Changes []Change `json:"changes"`
	Notes   []Note   `json:"notes,omitempty"`
	// Action is the change that failed, waits or was skipped, if there is one.
	Action string `json:"action,omitempty"`
	// Error is set for Failed and Ignored, and Reason for Waiting and Skipped.
	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Code is a stable word for the cause of Error or Reason, such as "no_quorum".
	Code string `json:"code,omitempty"`
	// RestartPending says that the resource is Waiting for a restart which
	// auto_restart = false leaves to the operator.
	RestartPending bool `json:"restart_pending,omitempty"`
}

// Change is one step towards the desired state.
type Change struct {
	// ID is the same for the same change in every plan, apply and event. It follows from the resource's address, Kind
	// and Subject.
	ID string `json:"id"`
	// Kind is a stable word for what the change does, such as "restart". Subject is what it is made to.
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
	// Disruption numbers, from 1, the steps that take a member away or alter a
	// live cluster. It is 0 for all others.
	Disruption int `json:"disruption,omitempty"`
	// Irreversible is true if no later run can undo the change.
	Irreversible bool `json:"irreversible,omitempty"`
	// Founds is true for the Kind "bootstrap", which creates a new cluster.
	Founds bool `json:"founds,omitempty"`
}

// Note tells the operator something that is not a change.
type Note struct {
	Kind NoteKind `json:"kind"`
	Text string   `json:"text"`
}

// NoteKind says what a note is for.
type NoteKind string

// The kinds of note.
const (
	// Remark explains a choice.
	Remark NoteKind = "remark"
	// Warning deserves attention on every run.
	Warning NoteKind = "warning"
	// Hint tells how to use a resource once it is applied.
	Hint NoteKind = "hint"
)

var noteKinds = [...]NoteKind{change.Remark: Remark, change.Warning: Warning, change.Hint: Hint}

// HasChanges reports whether any resource has a change. One that waits or has
// failed may, so this is not the same as Summary.Changed > 0.
func (r *Result) HasChanges() bool {
	return slices.ContainsFunc(r.Resources, func(r Resource) bool { return len(r.Changes) > 0 })
}

// HasPendingRestarts reports whether a member runs with something other than what
// the files ask for, and [Config.Apply] will not restart it.
func (r *Result) HasPendingRestarts() bool {
	return slices.ContainsFunc(r.Resources, func(r Resource) bool { return r.RestartPending })
}

func (r *Result) add(resource Resource) {
	r.Resources = append(r.Resources, resource)
	switch resource.Status {
	case Changed:
		r.Summary.Changed++
	case Unchanged:
		r.Summary.Unchanged++
	case Waiting:
		r.Summary.Waiting++
	case Failed:
		r.Summary.Failed++
	case Ignored:
		r.Summary.Ignored++
	case Skipped:
		r.Summary.Skipped++
	}
}

func (r *Result) failure() error {
	first := r.Resources[slices.IndexFunc(r.Resources, func(r Resource) bool { return r.Status == Failed })]
	err := change.Code(first.Code).Errorf(change.Failed, "%w: %s: %s", ErrFailed, first.Address, first.Error)
	if r.Summary.Failed > 1 {
		return fmt.Errorf("%w (and %d more)", err, r.Summary.Failed-1)
	}
	return err
}

func (f secretFilter) resource(o engine.Outcome) Resource {
	r := Resource{
		Address: o.Address,
		Host:    f.Text(o.Host),
		Status:  Status(o.Status),
		Changes: make([]Change, len(o.Steps)),
		Action:  f.Text(o.Action),
		Code:    string(change.CodeOf(o.Err)),
	}
	for i, step := range o.Steps {
		subject := f.Text(step.Subject)
		r.Changes[i] = Change{
			ID: changeID(o.Address, step.Kind, subject), Kind: string(step.Kind), Subject: subject, Summary: f.Text(step.Summary),
			Diff: f.Text(step.Diff), Disruption: step.Disruption, Irreversible: step.Irreversible, Founds: step.Kind == change.Bootstrap,
		}
	}
	for _, note := range o.Notes {
		r.Notes = append(r.Notes, Note{Kind: noteKinds[note.Kind], Text: f.Text(note.Text)})
	}
	switch r.Status {
	case Failed, Ignored:
		r.Error = f.Text(o.Err.Error())
	case Waiting, Skipped:
		r.Reason, r.RestartPending = f.Text(o.Err.Error()), change.CodeOf(o.Err) == change.RestartPending
	}
	return r
}

func (f secretFilter) hosts(unreachable []run.Unreachable) (failures []HostFailure) {
	for _, h := range unreachable {
		failures = append(failures, HostFailure{Host: f.Text(h.Host), Error: f.Text(h.Err.Error())})
	}
	return failures
}

// changeID takes a subject without secrets, since even a hash would give a short one away.
func changeID(address string, kind change.Kind, subject string) string {
	sum := sha256.Sum256([]byte(address + "\x00" + string(kind) + "\x00" + subject))
	return hex.EncodeToString(sum[:8])
}

// questions returns nothing if agreeing would not be enough.
func (f secretFilter) questions(ended *engine.Result) (questions []string) {
	for _, o := range ended.Outcomes {
		if question, ok := change.Question(o.Err); ok {
			questions = append(questions, f.Text(question))
		} else if change.ClassOf(o.Err) == change.Refused {
			return nil
		}
	}
	return questions
}
