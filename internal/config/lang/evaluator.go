package lang

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// evaluator is the state that the functions and loops of one load share.
type evaluator struct {
	files *Files
	// steps counts the turns of all loops, and the elements that functions have generated.
	steps int
	// lastFile is what file() read last. A function that decodes the same text names the file in its warnings.
	lastFile struct{ name, text string }
	// surprises are those of the expression being evaluated.
	surprises []surprise
}

// A surprise is a place where a valid document is probably not read as its author meant.
// It holds no value, since a value may later be used as a password.
type surprise struct {
	kind     *surpriseKind
	document string
	line     int
	// name is that of a key or a column, or empty.
	name string
}

// A surpriseKind is the text of a warning.
type surpriseKind struct{ summary, advice string }

// reportSurprise records a surprise in the document being decoded.
type reportSurprise func(kind *surpriseKind, line int, name string)

func (e *evaluator) reporterFor(text string) reportSurprise {
	document := "the document"
	if text == e.lastFile.text {
		document = e.lastFile.name
	}
	return func(kind *surpriseKind, line int, name string) {
		e.surprises = append(e.surprises, surprise{kind, document, line, name})
	}
}

// warningsAbout returns one warning for each kind of surprise. If the expression is secret, only line numbers are shown.
func warningsAbout(surprises []surprise, at hcl.Range, secret bool) (diags hcl.Diagnostics) {
	var kinds []*surpriseKind
	byKind := map[*surpriseKind][]surprise{}
	for _, s := range surprises {
		if byKind[s.kind] == nil {
			kinds = append(kinds, s.kind)
		}
		byKind[s.kind] = append(byKind[s.kind], s)
	}
	for _, kind := range kinds {
		diags = append(diags, warningAt(at, kind.summary, "In %s. %s", listPlaces(slices.Compact(byKind[kind]), secret), kind.advice))
	}
	return diags
}

func listPlaces(surprises []surprise, secret bool) string {
	const shown, longest = 8, 60
	var places []string
	for i, s := range surprises[:min(len(surprises), shown)] {
		place := fmt.Sprintf("line %d", s.line)
		if !secret && s.name != "" {
			place += fmt.Sprintf(" (%q)", cut(s.name, 0, longest))
		}
		if !secret && (i == 0 || s.document != surprises[i-1].document) {
			place = s.document + ", " + place
		}
		places = append(places, place)
	}
	if more := len(surprises) - shown; more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(places, ", ")
}
