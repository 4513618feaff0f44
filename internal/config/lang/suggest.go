package lang

import (
	"fmt"
	"iter"
	"strings"

	"github.com/agext/levenshtein"
)

// Suggest returns ` Did you mean "x"?` for the known name nearest to given, or
// "" if none is near.
func Suggest(given string, known []string) string {
	if name := nearest(given, known); name != "" {
		return fmt.Sprintf(" Did you mean %q?", name)
	}
	return ""
}

// SuggestAddress is like Suggest, but names the nearest however far it is: the
// addresses of one type have much in common, and a label is easily misremembered.
func SuggestAddress(given string, known iter.Seq[string]) string {
	if len(given) > longestName {
		return ""
	}
	best, bestDistance := "", 0
	for address := range known {
		distance := levenshtein.Distance(given, address, nil)
		if TypeOf(address) != TypeOf(given) {
			distance += longestName
		}
		if best == "" || distance < bestDistance || distance == bestDistance && address < best {
			best, bestDistance = address, distance
		}
	}
	if best == "" {
		return ""
	}
	return " Did you mean " + best + "?"
}

// longestName bounds the time that a suggestion takes.
const longestName = 256

func nearest(given string, known []string) string {
	if len(given) > longestName {
		return ""
	}
	folded := strings.ToLower(given)
	limit := min(2+len(given)/10, max(len(given)-1, 1), 4)
	best, bestDistance := "", limit+1
	for _, name := range known {
		if name == given || len(name) > len(given)+limit || len(name) < len(given)-limit {
			continue
		}
		distance := levenshtein.Distance(folded, strings.ToLower(name), nil)
		if distance < bestDistance || distance == bestDistance && name < best {
			best, bestDistance = name, distance
		}
	}
	return best
}
