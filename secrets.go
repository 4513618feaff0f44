package etcdform

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	hidden = "(sensitive)"
	// Shorter secrets turn up in text by chance, and hiding them there would
	// give them away.
	minSecret = 4
)

// A secretFilter is the last line of defence: resources leave secrets out of
// what they say, but the errors of servers and libraries may quote them.
// Everything that leaves the package is converted by one of its methods.
// Addresses are not filtered, since the language keeps secrets out of them.
type secretFilter struct {
	// replacer is a trie, so that its cost does not grow with the number of
	// secrets. It is nil when there are none.
	replacer *strings.Replacer
}

func newSecretFilter(secrets []string) *secretFilter {
	forms := map[string]bool{}
	add := func(form string) {
		if len(form) >= minSecret {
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
		return &secretFilter{}
	}
	// The first match wins, so a secret must come before any that it begins with.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range slices.SortedFunc(maps.Keys(forms), longestFirst) {
		pairs = append(pairs, form, hidden)
	}
	return &secretFilter{replacer: strings.NewReplacer(pairs...)}
}

func (f *secretFilter) text(s string) string {
	if f.replacer == nil || len(s) < minSecret {
		return s
	}
	return f.replacer.Replace(s)
}
