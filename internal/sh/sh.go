// Package sh writes command lines for a POSIX shell.
package sh

import (
	"regexp"
	"strings"
)

var plain = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote makes each word one literal argument. Scripts on hosts contain its result, which therefore must not change.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// QuoteIfNeeded is Quote for an argument that a person reads.
func QuoteIfNeeded(word string) string {
	if plain.MatchString(word) {
		return word
	}
	return Quote(word)
}
