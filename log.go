package etcdform

import (
	"context"
	"log/slog"
	"slices"

	"github.com/etcdform/etcdform/internal/change"
	"github.com/etcdform/etcdform/internal/engine"
)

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

// step logs a change as it happens, so that a run that is killed has told of it.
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
