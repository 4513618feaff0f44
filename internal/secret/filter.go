// Package secret removes a configuration's secrets from text. It is the last line
// of defence: resources leave secrets out of what they say, but the errors of
// servers and libraries may quote them.
package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// Hidden is shown in place of a secret.
	Hidden = "(sensitive)"
	// MinLength is the length in bytes from which a secret is hidden wherever it
	// appears. Shorter text appears by chance, and hiding it would reveal the secret.
	MinLength = 4
)

// A Filter knows each form that the secrets take in text. The zero Filter hides nothing.
type Filter struct {
	// replacer is a trie, so that its cost does not grow with the number of
	// secrets. It is nil when there are none.
	replacer *strings.Replacer
	first    func(string) string
}

// NewFilter returns the filter for secrets.
func NewFilter(secrets []string) Filter { return newFilter(secrets, map[string]bool{}) }

// NewDiagnosticFilter is NewFilter for errors in the files. These errors quote
// values, so a short secret is hidden too where it stands alone in quotes.
func NewDiagnosticFilter(secrets []string) Filter {
	forms := map[string]bool{}
	for _, secret := range secrets {
		forms[strconv.Quote(secret)] = true
	}
	return newFilter(secrets, forms)
}

// newFilter adds the usual forms of the secrets to forms.
func newFilter(secrets []string, forms map[string]bool) Filter {
	add := func(form string) {
		if len(form) >= MinLength {
			quoted := strconv.Quote(form)
			forms[form], forms[quoted[1:len(quoted)-1]] = true, true
		}
	}
	for _, secret := range secrets {
		add(secret)
		// A diff or a snippet puts something before each line.
		for line := range strings.Lines(secret) {
			add(strings.TrimSpace(line))
		}
	}
	if len(forms) == 0 {
		return Filter{}
	}
	// The first match wins, so a secret must come before its own prefixes.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range slices.SortedFunc(maps.Keys(forms), longestFirst) {
		pairs = append(pairs, form, Hidden)
	}
	return Filter{replacer: strings.NewReplacer(pairs...)}
}

// After returns a filter that passes each text through first, and then hides the secrets.
func (f Filter) After(first func(string) string) Filter { return Filter{f.replacer, first} }

// Text returns s without secrets.
func (f Filter) Text(s string) string {
	if f.first != nil {
		s = f.first(s)
	}
	if f.replacer == nil {
		return s
	}
	return f.replacer.Replace(s)
}

// Error returns err without secrets.
func (f Filter) Error(err error) error { return &filteredError{text: f.Text(err.Error()), cause: err} }

// A filteredError answers errors.Is for its cause, but does not unwrap to it,
// since the cause's text may hold a secret.
type filteredError struct {
	text  string
	cause error
}

func (e *filteredError) Error() string        { return e.text }
func (e *filteredError) Is(target error) bool { return errors.Is(e.cause, target) }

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
