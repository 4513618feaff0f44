// Package secret removes a configuration's secrets from text. It is the last line
// of defence: resources leave secrets out of what they say, but the errors of
// servers and libraries may quote them.
package secret

import (
	"cmp"
	"errors"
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
	replacer       *strings.Replacer
	first          func(string) string
	hidesURLLogins bool
}

// NewFilter returns the filter for secrets.
func NewFilter(secrets []string) Filter { return newFilter(secrets, map[string]bool{}) }

// NewDiagnosticFilter is NewFilter for errors in the files. These errors quote
// values, so a short secret is hidden too where it stands alone in quotes, and so is the login of any URL.
func NewDiagnosticFilter(secrets []string) Filter {
	forms := map[string]bool{}
	for _, secret := range secrets {
		forms[strconv.Quote(secret)] = true
	}
	f := newFilter(secrets, forms)
	f.hidesURLLogins = true
	return f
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
func (f Filter) After(first func(string) string) Filter {
	f.first = first
	return f
}

// Text returns s without secrets.
func (f Filter) Text(s string) string {
	if f.first != nil {
		s = f.first(s)
	}
	if f.replacer != nil {
		s = f.replacer.Replace(s)
	}
	if f.hidesURLLogins {
		s = HideURLLogins(s)
	}
	return s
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
