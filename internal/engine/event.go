package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/etcdform/etcdform/internal/change"
)

// EventKind says what happened.
type EventKind int

// The kinds of event. A step's progress lies between its beginning and its end.
const (
	StepBegan EventKind = iota
	StepProgressed
	StepEnded
	BlockEnded
)

// An Event tells of a run that is under way.
type Event struct {
	Kind EventKind
	// Step is the same in all events of one step, and 0 in BlockEnded.
	Step          int64
	Address, Host string
	// Change, Subject and Summary are empty for a step that only observes or waits.
	Change           change.Kind
	Subject, Summary string
	Progress         change.Progress
	// Status is set in BlockEnded, which only Apply and Destroy send.
	Status Status
	Err    error
}

// A Listener receives one event at a time, and holds up the run while it does.
// It may be nil.
type Listener func(Event)

type events struct {
	listen Listener
	mu     sync.Mutex
	steps  atomic.Int64
}

func (e *events) send(event Event) {
	if e.listen == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listen(event)
}

// step runs do between its events. A panic becomes its error, so that the rest
// of the run ends in order and is reported.
func (e *events) step(ctx context.Context, b *Block, c change.Change, do func(context.Context) error) (err error) {
	id := e.steps.Add(1)
	event := func(kind EventKind, p change.Progress, err error) {
		e.send(Event{
			Kind: kind, Step: id, Address: b.Address, Host: b.Host,
			Change: c.Kind, Subject: c.Subject, Summary: c.Summary, Progress: p, Err: err,
		})
	}
	var ended atomic.Bool
	event(StepBegan, change.Progress{}, nil)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error (a bug in etcdform): panic: %v", p)
		}
		ended.Store(true)
		event(StepEnded, change.Progress{}, err)
	}()
	return do(change.WithProgress(ctx, func(p change.Progress) {
		if !ended.Load() {
			event(StepProgressed, p, nil)
		}
	}))
}
