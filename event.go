package etcdform

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
)

// EventKind says what happened. Later versions may add kinds.
type EventKind string

// The kinds of event. A plan sends no ResourceEnded.
const (
	StepBegan      EventKind = "step began"
	StepProgressed EventKind = "step progressed"
	StepEnded      EventKind = "step ended"
	ResourceEnded  EventKind = "resource ended"
	// LockAwaited comes before any step, and has only Text, which names the holder.
	LockAwaited EventKind = "lock awaited"
	// Warned has only Text: a warning that cannot wait for the [Result], which does not repeat it.
	Warned EventKind = "warned"
)

// Event reports on an operation that is under way.
type Event struct {
	Kind EventKind
	// Step is the same in all events of one step of an operation.
	Step          int64
	Address, Host string
	// ChangeID, ChangeKind and Summary are those of the step's [Change], and empty if the step only observes or waits.
	ChangeID, ChangeKind, Summary string
	// Text says, in StepProgressed, what the step is doing. A transfer also
	// counts bytes in Done, and in Total if its size is known.
	Text        string
	Done, Total int64
	// Status is how a step or a resource ended, and Error and Code are the cause
	// of any failure. A step that failed may yet be retried or ignored.
	Status      Status
	Error, Code string
}

// listener passes the engine's events on to the log and to Options.Progress.
func (c *Config) listener(log operationLog) engine.Listener {
	warned := map[string]bool{}
	return func(e engine.Event) {
		switch warning := e.Progress.Warning; {
		case warning == "":
			log.step(e)
			c.notify(c.secrets.event(e))
		case !warned[warning]:
			warned[warning] = true
			log.write(slog.LevelWarn, "warning", slog.String("text", warning))
			c.notify(Event{Kind: Warned, Text: c.secrets.Text(warning)})
		}
	}
}

func (c *Config) notify(e Event) {
	if c.options.Progress != nil {
		c.options.Progress(e)
	}
}

// lockListener reports only the first wait: hosts are locked in parallel, and
// events must come one at a time.
func (c *Config) lockListener() func(error) {
	var once sync.Once
	return func(locked error) {
		once.Do(func() { c.notify(Event{Kind: LockAwaited, Text: c.secrets.Text(locked.Error())}) })
	}
}

func (f secretFilter) event(e engine.Event) Event {
	event := Event{
		Kind: EventKind(e.Kind), Status: Status(e.Status), Step: e.Step, Address: e.Address, Host: f.Text(e.Host), Summary: f.Text(e.Summary),
		Text: f.Text(e.Progress.Text), Done: e.Progress.Done, Total: e.Progress.Total,
	}
	if e.Err != nil {
		event.Error, event.Code = f.Text(e.Err.Error()), string(change.CodeOf(e.Err))
	}
	if e.Summary != "" {
		event.ChangeID, event.ChangeKind = changeID(e.Address, e.Change, f.Text(e.Subject)), string(e.Change)
	}
	if e.Kind == engine.StepEnded {
		event.Status = stepStatus(e)
	}
	return event
}

func stepStatus(e engine.Event) Status {
	switch class := change.ClassOf(e.Err); {
	case e.Err == nil && e.Summary == "":
		return Unchanged
	case e.Err == nil:
		return Changed
	case class == change.Waiting || class == change.Outdated:
		return Waiting
	case class == change.Skipped:
		return Skipped
	}
	return Failed
}

// An operationLog is what Options.Logger is told of one operation.
type operationLog struct {
	// write is the logger's, bound to the operation's context.
	write func(level slog.Level, message string, attrs ...slog.Attr)
}

// newOperationLog leaves out the attributes that are empty.
func newOperationLog(ctx context.Context, logger *slog.Logger, operation string) operationLog {
	logger = logger.With("operation", operation)
	return operationLog{func(level slog.Level, message string, attrs ...slog.Attr) {
		logger.LogAttrs(ctx, level, message, slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.Equal(slog.StringValue("")) })...)
	}}
}

// step logs a change as it happens, so that the log of a killed run has it.
func (l operationLog) step(e engine.Event) {
	if e.Summary == "" {
		return
	}
	attrs := []slog.Attr{slog.String("address", e.Address), slog.String("host", e.Host), slog.String("change", e.Summary)}
	switch {
	case e.Kind == engine.StepBegan:
		l.write(slog.LevelDebug, "change begun", attrs...)
	case e.Kind != engine.StepEnded:
	case e.Err == nil:
		l.write(slog.LevelInfo, "change made", attrs...)
	case change.ClassOf(e.Err) == change.Outdated:
		l.write(slog.LevelDebug, "change overtaken", append(attrs, slog.String("reason", e.Err.Error()))...)
	default:
		l.write(slog.LevelWarn, "change not made", append(attrs, slog.String("error", e.Err.Error()))...)
	}
}

func (l operationLog) end(result *Result) {
	for _, r := range result.Resources {
		l.resource(r)
	}
	s, level := result.Summary, slog.LevelInfo
	if s.Failed > 0 || result.Error != "" {
		level = slog.LevelError
	}
	l.write(level, "operation ended",
		slog.Int("changed", s.Changed), slog.Int("unchanged", s.Unchanged), slog.Int("waiting", s.Waiting),
		slog.Int("failed", s.Failed), slog.Int("ignored", s.Ignored), slog.Int("skipped", s.Skipped),
		slog.String("error", result.Error))
}

func (l operationLog) resource(r Resource) {
	address, host := slog.String("address", r.Address), slog.String("host", r.Host)
	for _, note := range r.Notes {
		if note.Kind == Warning {
			l.write(slog.LevelWarn, "warning", address, host, slog.String("text", note.Text))
		}
	}
	level := slog.LevelWarn
	switch r.Status {
	case Changed, Unchanged:
		return
	case Failed:
		level = slog.LevelError
	}
	l.write(level, "resource "+string(r.Status), address, host,
		slog.String("change", r.Action), slog.String("error", r.Error), slog.String("reason", r.Reason))
}
