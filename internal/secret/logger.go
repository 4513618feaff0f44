package secret

import (
	"context"
	"fmt"
	"log/slog"
)

// Logger returns a logger that passes its records on to l, which may be nil, without secrets.
func (f Filter) Logger(l *slog.Logger) *slog.Logger {
	if l == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(filteredHandler{l.Handler(), f})
}

// A filteredHandler removes secrets from what another handler logs.
type filteredHandler struct {
	next    slog.Handler
	secrets Filter
}

func (h filteredHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h filteredHandler) Handle(ctx context.Context, r slog.Record) error {
	filtered := slog.NewRecord(r.Time, r.Level, h.secrets.Text(r.Message), r.PC)
	for a := range r.Attrs {
		filtered.AddAttrs(h.attr(a))
	}
	return h.next.Handle(ctx, filtered)
}

func (h filteredHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return filteredHandler{h.next.WithAttrs(h.attrs(attrs)), h.secrets}
}

func (h filteredHandler) WithGroup(name string) slog.Handler {
	return filteredHandler{h.next.WithGroup(name), h.secrets}
}

func (h filteredHandler) attrs(attrs []slog.Attr) []slog.Attr {
	filtered := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		filtered[i] = h.attr(a)
	}
	return filtered
}

// attr turns a value of any type into text, because the next handler could show
// any part of the value.
func (h filteredHandler) attr(a slog.Attr) slog.Attr {
	switch value := a.Value.Resolve(); value.Kind() {
	case slog.KindGroup:
		return slog.GroupAttrs(a.Key, h.attrs(value.Group())...)
	case slog.KindString, slog.KindAny:
		if bytes, ok := value.Any().([]byte); ok {
			return slog.String(a.Key, h.secrets.Text(string(bytes)))
		}
		return slog.String(a.Key, h.secrets.Text(fmt.Sprint(value.Any())))
	default:
		return slog.Attr{Key: a.Key, Value: value}
	}
}
